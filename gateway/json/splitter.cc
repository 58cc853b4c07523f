#include "gateway/json/splitter.h"

#include <algorithm>

namespace holdfast::gateway {
Result<std::optional<std::string>> JsonSplitter::Next(std::string_view& input) {
  if (buffer_.size() == 0)
    input.remove_prefix(std::min(input.find_first_not_of(" \t\r\n"), input.size()));
  std::size_t size = 0;
  bool complete = false;
  while (size < input.size() && !complete) {
    const char c = input[size++];
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (c == '{' || c == '[') {
      ++depth_;
    } else if (depth_ == 0) {
      // Only a byte order mark may stand here. The parser says what is wrong with anything else.
      complete = std::string_view("\xef\xbb\xbf \t\r\n").find(c) == std::string_view::npos;
    } else if (c == '}' || c == ']') {
      complete = --depth_ == 0;
    } else {
      in_string_ = c == '"';
    }
  }
  if (buffer_.size() + size > backend_.max_json_bytes()) {
    return MessageTooLarge(buffer_.size() + size, backend_.max_message_bytes());
  }
  HOLDFAST_TRY(buffer_.Append(input.substr(0, size)));
  input.remove_prefix(size);
  return complete ? std::optional(buffer_.Take()) : std::nullopt;
}
}  // namespace holdfast::gateway
