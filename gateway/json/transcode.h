#pragma once
#include <google/protobuf/descriptor.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.h"

// Between JSON and protobuf's wire format, led by descriptors, with no message object in between.
namespace holdfast::gateway {
enum class Dialect : std::uint8_t {
  // As etcd's gateway: 64-bit numbers as strings, bytes as base64, no zeros, and unknown fields
  // ignored.
  kEtcd,
  // As /v1: numbers as numbers, ids in hex, bytes as text or else as NAME_base64, every field
  // shown, and unknown fields refused.
  kPlain,
};

// Field and enum names match in any letter case, with or without underscores.
Result<std::string> JsonToWire(const google::protobuf::Descriptor& type, std::string_view json,
                               Dialect dialect);
// Appends one object. False, with part of it appended, if `wire` is not such a message.
bool WireToJson(const google::protobuf::Descriptor& type, std::string_view wire, Dialect dialect,
                std::string& out);

// Whether the plain dialect shows an unsigned 64-bit field of this name in hex.
bool IsIdField(std::string_view name);
// Appends "name":"text", or "name_base64":"..." for bytes that are not UTF-8.
void AppendBytesMember(std::string& out, std::string_view name, std::string_view bytes);

// WireToJson in etcd's dialect, a slice at a time, for a message too large for one turn of the
// loop. The values of each field must stand together in the message, as every encoder of answers
// has them.
class JsonSlicer {
 public:
  // A slice covers about `slice_bytes` of the message, or one string if that is longer.
  JsonSlicer(const google::protobuf::Descriptor& type, std::string wire, std::size_t slice_bytes);
  JsonSlicer(const JsonSlicer&) = delete;
  JsonSlicer& operator=(const JsonSlicer&) = delete;

  [[nodiscard]] bool done() const { return open_.empty(); }
  // Appends the next slice. False if the message is malformed.
  bool Next(std::string& out);
  // For a message that comes in parts of whole fields, with an empty `wire`: appends all of one
  // part. After the last, Next closes the message.
  bool Pour(std::string_view part, std::string& out);

 private:
  // A message whose closing brace is yet to come.
  struct Object {
    const google::protobuf::Descriptor* type;
    std::string_view rest;
    std::vector<const google::protobuf::FieldDescriptor*> members;  // Written so far.
  };

  bool Step(std::string& out);
  // Writes what comes before a value of this field.
  static bool Lead(Object& object, const google::protobuf::FieldDescriptor& field,
                   std::string& out);

  const std::string wire_;
  const std::size_t slice_bytes_;
  std::vector<Object> open_;
  bool begun_ = false;
};
}  // namespace holdfast::gateway
