#include "gateway/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <openssl/evp.h>

#include <algorithm>

namespace holdfast::gateway {
namespace {
constexpr std::string_view kHexDigits = "0123456789ABCDEF";

absl::string_view View(std::string_view text) { return {text.data(), text.size()}; }

// The length of the well-formed sequence that `bytes` starts with, or 0 (Unicode, table 3-7).
std::size_t SequenceLength(std::string_view bytes) {
  const auto at = [&](std::size_t i) { return static_cast<unsigned char>(bytes[i]); };
  const unsigned lead = at(0);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || bytes.size() < length) return 0;
  const unsigned lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const unsigned highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (at(1) < lowest || at(1) > highest) return 0;
  for (std::size_t i = 2; i < length; ++i) {
    if ((at(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

void AppendHexByte(std::string& out, unsigned char byte) {
  out += kHexDigits[byte >> 4];
  out += kHexDigits[byte & 0xf];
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

bool IsUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t length = SequenceLength(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

void AppendJsonString(std::string& out, std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
  };
  out += '"';
  while (true) {
    const auto plain = std::find_if_not(text.begin(), text.end(), is_plain) - text.begin();
    out.append(text.data(), static_cast<std::size_t>(plain));
    text.remove_prefix(static_cast<std::size_t>(plain));
    if (text.empty()) break;
    const auto c = static_cast<unsigned char>(text.front());
    const std::size_t length = SequenceLength(text);
    if (c >= 0x80) {
      out += length == 0 ? "\\ufffd" : text.substr(0, length);
    } else if (const auto known = std::string_view("\"\\\n\r\t").find(text.front());
               known != std::string_view::npos) {
      out += '\\';
      out += "\"\\nrt"[known];
    } else {
      out += "\\u00";
      AppendHexByte(out, c);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  out += '"';
}

void AppendBase64(std::string& out, std::string_view bytes) {
  const std::size_t start = out.size();
  out.resize(start + (bytes.size() + 2) / 3 * 4);
  // It also writes a zero at the end, where the string has one already.
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(out.data() + start),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
}

std::optional<std::string> DecodeBase64(std::string_view text) {
  // Abseil would skip a space, and take a dot for padding: both are signs of text sent unencoded.
  if (text.find(' ') != std::string_view::npos || text.find('.') != std::string_view::npos) {
    return std::nullopt;
  }
  std::string bytes;
  if (absl::Base64Unescape(View(text), &bytes) || absl::WebSafeBase64Unescape(View(text), &bytes)) {
    return bytes;
  }
  return std::nullopt;
}

std::string PercentEncoded(std::string_view text, std::string_view also) {
  std::string out;
  for (const char c : text) {
    if (c >= ' ' && c <= '~' && c != '%' && also.find(c) == std::string_view::npos) {
      out += c;
    } else {
      out += '%';
      AppendHexByte(out, static_cast<unsigned char>(c));
    }
  }
  return out;
}

std::optional<std::string> PercentDecoded(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      out += text[i];
      continue;
    }
    const auto byte = ParseInteger<unsigned char>(text.substr(i + 1, 2), 16);
    if (!byte || i + 2 >= text.size()) return std::nullopt;
    out += static_cast<char>(*byte);
    i += 2;
  }
  return out;
}
}  // namespace holdfast::gateway
