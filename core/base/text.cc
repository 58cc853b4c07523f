#include "core/base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <boost/json/serializer.hpp>
#include <boost/locale/utf.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/lut_chars.hpp>
#include <boost/url/pct_string_view.hpp>

namespace holdfast {
namespace {
absl::string_view View(std::string_view text) { return {text.data(), text.size()}; }

// Returns the length of the longest prefix that is well-formed UTF-8.
std::size_t Utf8PrefixSize(std::string_view bytes) {
  namespace utf = boost::locale::utf;
  for (const char* next = bytes.begin(); next != bytes.end();) {
    const char* const start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, bytes.end());
    if (point == utf::illegal || point == utf::incomplete) return start - bytes.begin();
  }
  return bytes.size();
}

std::string WithReplacementCharacters(std::string_view bytes) {
  std::string text;
  for (std::size_t size = 0; (size = Utf8PrefixSize(bytes)) < bytes.size();) {
    text.append(bytes.substr(0, size)).append("\ufffd");
    bytes.remove_prefix(size + 1);
  }
  return text.append(bytes);
}
}  // namespace

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && absl::EqualsIgnoreCase(View(a), View(b));
}

std::string Lowered(std::string_view text) { return absl::AsciiStrToLower(View(text)); }

std::string_view Trimmed(std::string_view text) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(View(text));
  return {trimmed.data(), trimmed.size()};
}

std::vector<std::string_view> SplitList(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t size = std::min(text.find(separator), text.size());
    if (const auto part = Trimmed(text.substr(0, size)); !part.empty()) parts.push_back(part);
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return parts;
}

bool IsUtf8(std::string_view bytes) { return Utf8PrefixSize(bytes) == bytes.size(); }

void AppendJsonString(std::string& out, std::string_view text) {
  if (!IsUtf8(text)) return AppendJsonString(out, WithReplacementCharacters(text));
  boost::json::serializer serializer;
  serializer.reset(boost::json::string_view(text));
  for (char buffer[4096]; !serializer.done();) out += serializer.read(buffer);
}

std::string PercentEncoded(std::string_view text, const char* also) {
  using boost::urls::grammar::lut_chars;
  static constexpr lut_chars kPrintable([](char c) { return c >= ' ' && c <= '~' && c != '%'; });
  return boost::urls::encode(text, kPrintable - lut_chars(also));
}

std::optional<std::string> PercentDecoded(std::string_view text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  return encoded ? std::optional(encoded->decode()) : std::nullopt;
}
}  // namespace holdfast
