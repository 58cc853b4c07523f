#pragma once
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The small encodings that the protocols share.
namespace holdfast::gateway {
// The whole text must be the number.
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
// Each part trimmed, and the empty ones left out.
std::vector<std::string_view> SplitList(std::string_view text, char separator);

bool IsUtf8(std::string_view bytes);
// With its quotes. Bytes that are not UTF-8 become U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);

void AppendBase64(std::string& out, std::string_view bytes);
// Takes either alphabet, padded or not, and skips line breaks.
std::optional<std::string> DecodeBase64(std::string_view text);

// Escapes '%', all but printable ASCII, and the characters in `also`.
std::string PercentEncoded(std::string_view text, std::string_view also = {});
// Nothing if a '%' lacks its two digits. A '+' stays what it is.
std::optional<std::string> PercentDecoded(std::string_view text);
}  // namespace holdfast::gateway
