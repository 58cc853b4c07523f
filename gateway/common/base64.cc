#include "gateway/common/base64.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

namespace holdfast::gateway {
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
  const absl::string_view view(text.data(), text.size());
  std::string bytes;
  if (absl::Base64Unescape(view, &bytes) || absl::WebSafeBase64Unescape(view, &bytes)) {
    return bytes;
  }
  return std::nullopt;
}
}  // namespace holdfast::gateway
