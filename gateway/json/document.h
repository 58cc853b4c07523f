#pragma once
#include <google/protobuf/descriptor.h>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/result.h"
#include "core/base/text.h"

// Parses the JSON of a request, for both /v1 and /v3.
namespace holdfast::gateway {
// A parsed request. Small ones take no memory from the heap.
class JsonDocument {
 public:
  // Skips a byte order mark, and reads a blank body as {}. An error gives the line and column.
  Status Parse(std::string_view text);
  // Takes the text that was parsed. The parser silently keeps the last of two equal names.
  [[nodiscard]] Status RefuseRepeatedNames(std::string_view text) const;
  [[nodiscard]] const boost::json::object& root() const { return root_.get_object(); }

 private:
  unsigned char storage_[2048];
  boost::json::monotonic_resource memory_{storage_};
  boost::json::value root_ = boost::json::value(boost::json::storage_ptr(&memory_));
};

// Like JsonToWire in /v1's dialect, for part of a document.
Result<std::string> ObjectToWire(const google::protobuf::Descriptor& type,
                                 const boost::json::object& object);

// Whether two names differ only in letter case, underscores and hyphens.
bool IsSameName(std::string_view a, std::string_view b);

// Accepts a number, or a string that holds one, if it is whole, exact and in range.
template <typename Integer>
std::optional<Integer> AsInteger(const boost::json::value& value) {
  if (const boost::json::string* text = value.if_string()) return ParseInteger<Integer>(*text);
  // A larger double may already have been rounded.
  constexpr double kExact = 9007199254740992.0;
  if (value.is_double() && !(std::fabs(value.get_double()) < kExact)) return std::nullopt;
  boost::system::error_code error;
  const auto number = value.to_number<Integer>(error);
  return error ? std::nullopt : std::optional(number);
}

// An InvalidArgument that reads: "name" must be `what`, not ...
Error WrongType(std::string_view name, std::string_view what, const boost::json::value& value);
}  // namespace holdfast::gateway
