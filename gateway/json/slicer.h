#pragma once
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class Descriptor;
class FieldDescriptor;
}  // namespace google::protobuf

namespace holdfast::gateway {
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
