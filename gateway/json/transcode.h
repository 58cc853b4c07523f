#pragma once
#include <google/protobuf/descriptor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.h"
#include "gateway/common/field_scanner.h"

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

// Does WireToJson in etcd's dialect for a FieldScanner, and so a slice at a time. The values of
// each field must be adjacent in the message, as they are in every answer.
class IncrementalJsonWriter final : public FieldVisitor {
 public:
  // If `share` is set, the JSON of watch events goes to it, to follow what is in `out` by then.
  IncrementalJsonWriter(const google::protobuf::Descriptor& type, std::string& out,
                        std::function<void(const SharedBytes&)> share = nullptr);

  [[nodiscard]] bool Enters(std::uint32_t number, std::size_t size) const override;
  bool Enter(std::uint32_t number) override;
  // Also closes the outermost object, after the message's end.
  void Leave() override;
  bool OnFields(std::uint32_t number, std::string_view fields) override;

 private:
  // A message whose closing brace is yet to come.
  struct Object {
    const google::protobuf::Descriptor* type;
    std::vector<const google::protobuf::FieldDescriptor*> members;  // Written so far.
  };

  [[nodiscard]] bool Shares(const google::protobuf::FieldDescriptor& field) const;
  // Writes what comes before a value of this field.
  bool BeginValue(const google::protobuf::FieldDescriptor& field);

  std::string& out_;
  std::function<void(const SharedBytes&)> share_;
  std::vector<Object> open_;
};
}  // namespace holdfast::gateway
