#include "core/base/logger.h"

#include <absl/strings/escaping.h>

namespace holdfast {
std::string Quoted(std::string_view text) {
  constexpr std::size_t kMaxBytes = 200;
  const std::string_view shown = text.substr(0, kMaxBytes);
  return '"' + absl::CHexEscape({shown.data(), shown.size()}) +
         (text.size() > kMaxBytes ? "\"..." : "\"");
}
}  // namespace holdfast
