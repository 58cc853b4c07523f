#pragma once
#include <google/protobuf/descriptor.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.h"

// Converts between JSON and protobuf's wire format by descriptors, without building a message.
namespace holdfast::gateway {
enum class Dialect : std::uint8_t {
  // As etcd's gateway: 64-bit numbers as strings, bytes as base64, no zeros, and unknown fields
  // ignored.
  kEtcd,
  // As /v1: numbers as numbers, ids in hex, bytes as text or else as NAME_base64, every field
  // shown, and unknown fields refused.
  kV1,
};

// Field and enum names match in any letter case, with or without underscores.
Result<std::string> JsonToWire(const google::protobuf::Descriptor& type, std::string_view json,
                               Dialect dialect);
// Appends one object. Returns false, having appended part of it, if `wire` is malformed.
bool WireToJson(const google::protobuf::Descriptor& type, std::string_view wire, Dialect dialect,
                std::string& out);

// Whether /v1's dialect shows an unsigned 64-bit field of this name in hex.
bool IsIdField(std::string_view name);
// Appends "name":"text", or "name_base64":"..." for bytes that are not UTF-8.
void AppendBytesMember(std::string& out, std::string_view name, std::string_view bytes);

// Does WireToJson in etcd's dialect a slice at a time, for a message too large for one turn of the
// loop. The values of each field must be adjacent in the message, as they are in every answer.
class IncrementalJsonWriter {
 public:
  // A slice covers about `slice_bytes` of the message, or one string if that is longer.
  IncrementalJsonWriter(const google::protobuf::Descriptor& type, std::string wire,
                        std::size_t slice_bytes);
  IncrementalJsonWriter(const IncrementalJsonWriter&) = delete;
  IncrementalJsonWriter& operator=(const IncrementalJsonWriter&) = delete;

  [[nodiscard]] bool done() const { return open_.empty(); }
  // Appends the next slice. Returns false if the message is malformed.
  bool Next(std::string& out);
  // Appends all of one part, for a writer made with an empty `wire`. Each part holds whole fields.
  // After the last part, Next closes the message.
  bool AppendPart(std::string_view part, std::string& out);

 private:
  // A message whose closing brace is yet to come.
  struct Object {
    const google::protobuf::Descriptor* type;
    std::string_view rest;
    std::vector<const google::protobuf::FieldDescriptor*> members;  // Written so far.
  };

  bool Step(std::string& out);
  // Writes what comes before a value of this field.
  static bool BeginValue(Object& object, const google::protobuf::FieldDescriptor& field,
                         std::string& out);

  const std::string wire_;
  const std::size_t slice_bytes_;
  std::vector<Object> open_;
  bool begun_ = false;
};
}  // namespace holdfast::gateway
