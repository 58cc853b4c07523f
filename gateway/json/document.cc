#include "gateway/json/document.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <boost/json/parser.hpp>

#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;

// Each nested transaction takes three levels.
constexpr std::size_t kMaxJsonDepth = 160;

std::size_t CountMembers(const json::value& value) {
  std::size_t count = 0;
  if (const json::array* array = value.if_array()) {
    for (const json::value& item : *array) count += CountMembers(item);
  } else if (const json::object* object = value.if_object()) {
    for (const json::key_value_pair& member : *object) count += 1 + CountMembers(member.value());
  }
  return count;
}

std::string Position(std::string_view before) {
  const auto line = std::count(before.begin(), before.end(), '\n') + 1;
  const std::size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  return "line " + std::to_string(line) + ", column " + std::to_string(column);
}
}  // namespace

Status JsonDocument::Parse(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (Trimmed(text).empty()) text = "{}";
  unsigned char scratch[1024];
  json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  json::parser parser({}, options, scratch);
  parser.reset(&memory_);
  boost::system::error_code error;
  const std::size_t read = parser.write(text, error);
  if (error) {
    return Invalid("the body is not valid JSON at " + Position(text.substr(0, read)) + ": " +
                   error.message());
  }
  root_ = parser.release();
  return root_.is_object() ? Status() : Invalid("the body must be a JSON object, in braces");
}

Status JsonDocument::RefuseRepeatedNames(std::string_view text) const {
  std::size_t colons = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (text[i] == ':' && !in_string) ++colons;
    if (text[i] == '\\') ++i;
  }
  return colons == CountMembers(root_) ? Status()
                                       : Invalid("an object in the body has the same field twice");
}

bool IsSameName(std::string_view a, std::string_view b) {
  while (true) {
    a.remove_prefix(std::min(a.find_first_not_of("_-"), a.size()));
    b.remove_prefix(std::min(b.find_first_not_of("_-"), b.size()));
    if (a.empty() || b.empty()) return a.empty() && b.empty();
    if (absl::ascii_tolower(a.front()) != absl::ascii_tolower(b.front())) return false;
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
}

Error WrongType(std::string_view name, std::string_view what, const json::value& value) {
  const std::string found = value.is_string()   ? "the string " + Quoted(value.get_string())
                            : value.is_number() ? "this number"
                            : value.is_bool()   ? "a boolean"
                            : value.is_array()  ? "a list"
                            : value.is_object() ? "an object"
                                                : "null";
  return Invalid(Quoted(name) + " must be " + std::string(what) + ", not " + found);
}
}  // namespace holdfast::gateway
