#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "gateway/common/backend.h"

namespace holdfast::gateway {
// Splits a byte stream into JSON objects. The input may be cut anywhere.
class JsonSplitter {
 public:
  explicit JsonSplitter(const Backend& backend) : backend_(backend), buffer_(backend) {}

  // Consumes `input` up to the end of the next object, or all of it if it has no end.
  Result<std::optional<std::string>> Next(std::string_view& input);
  // Returns the input that has arrived since the last whole object.
  std::string TakeRest() { return buffer_.Take(); }

 private:
  const Backend& backend_;
  RequestBuffer buffer_;
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};
}  // namespace holdfast::gateway
