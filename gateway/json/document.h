#pragma once
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/result.h"

namespace google::protobuf {
class Descriptor;
}  // namespace google::protobuf

// Reading JSON as people write it. Both JSON APIs go through here.
namespace holdfast::gateway {
// A parsed request. Small ones take no memory from the heap.
class JsonDocument {
 public:
  // Skips a byte order mark. Nothing but spaces counts as {}. The error gives the line and column.
  Status Parse(std::string_view text);
  // Given the same text. The parser keeps only the last of two members with one name.
  [[nodiscard]] Status RefuseRepeatedNames(std::string_view text) const;
  [[nodiscard]] const boost::json::object& root() const { return root_.get_object(); }

 private:
  unsigned char storage_[2048];
  boost::json::monotonic_resource memory_{storage_};
  boost::json::value root_ = boost::json::value(boost::json::storage_ptr(&memory_));
};

// JsonToWire in the plain dialect, for part of a document.
Result<std::string> ObjectToWire(const google::protobuf::Descriptor& type,
                                 const boost::json::object& object);

// Whether two names differ only in letter case, underscores and hyphens.
bool IsSameName(std::string_view a, std::string_view b);

// A number, or a string that holds one. Nothing unless it is whole, exact and in range.
std::optional<std::int64_t> AsInt64(const boost::json::value& value);
std::optional<std::uint64_t> AsUint64(const boost::json::value& value);

// An InvalidArgument that reads: "name" must be `what`, not ...
Error WrongType(std::string_view name, std::string_view what, const boost::json::value& value);
}  // namespace holdfast::gateway
