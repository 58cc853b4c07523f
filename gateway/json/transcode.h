#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/methods.h"
#include "gateway/backend.h"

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

// Finds where each JSON object of a stream ends. It takes input that is cut anywhere.
class JsonSplitter {
 public:
  explicit JsonSplitter(const Backend& backend) : backend_(backend), buffer_(backend) {}

  // Consumes `input` up to the end of the next object, or all of it if it has no end.
  Result<std::optional<std::string>> Next(std::string_view& input);
  // What has come since the last object.
  std::string TakeRest() { return buffer_.Take(); }

 private:
  const Backend& backend_;
  RequestBuffer buffer_;
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};
}  // namespace holdfast::gateway
