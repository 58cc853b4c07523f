#pragma once
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Parsing and escaping of text.
namespace holdfast {
// Returns nothing unless the whole text is a number that fits in Integer.
template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text, int base = 10) {
  Integer number{};
  const char* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, number, base);
  return problem == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

template <typename Integer>
void AppendInteger(std::string& out, Integer number, int base = 10) {
  char digits[24];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, number, base).ptr);
}

bool EqualsIgnoringCase(std::string_view a, std::string_view b);
std::string Lowered(std::string_view text);
std::string_view Trimmed(std::string_view text);
// Trims each part, and leaves out the empty ones.
std::vector<std::string_view> SplitList(std::string_view text, char separator);

bool IsUtf8(std::string_view bytes);
// Appends `text` as a JSON string, with its quotes. Each byte that is not UTF-8 becomes U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);

// Escapes '%', everything but printable ASCII, and the characters in `also`.
std::string PercentEncoded(std::string_view text, const char* also = "");
// Returns nothing if a '%' lacks its two hex digits. A '+' stays a '+'.
std::optional<std::string> PercentDecoded(std::string_view text);
}  // namespace holdfast
