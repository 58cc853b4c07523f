#pragma once
#include <optional>
#include <string>
#include <string_view>

namespace holdfast::gateway {
void AppendBase64(std::string& out, std::string_view bytes);
// Accepts the standard and the URL-safe alphabet, padded or not, and skips line breaks.
std::optional<std::string> DecodeBase64(std::string_view text);
}  // namespace holdfast::gateway
