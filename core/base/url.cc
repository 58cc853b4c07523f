#include "core/base/url.h"

#include <algorithm>
#include <cctype>

#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast {
namespace {
Error BadUrl(std::string_view text, std::string_view why) {
  return {Code::kInvalidArgument, Quoted(text) + " is not a usable URL: " + std::string(why)};
}

bool IsHostCharacter(unsigned char c) {
  return std::isalnum(c) != 0 ||
         std::string_view("-._:%").find(static_cast<char>(c)) != std::string_view::npos;
}

Result<Url> ParseAddress(std::string_view text, std::string_view address, bool tls) {
  if (address.ends_with('/')) address.remove_suffix(1);
  if (address.find('/') != std::string_view::npos) return BadUrl(text, "it must not have a path");
  const std::size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || address.ends_with(']')) {
    return BadUrl(text, "it has no port");
  }
  const auto port = ParseInteger<std::uint16_t>(address.substr(colon + 1));
  if (!port) return BadUrl(text, "its port is not a number from 0 to 65535");
  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return BadUrl(text, "an IPv6 address goes in brackets");
  }
  if (!std::all_of(host.begin(), host.end(), IsHostCharacter)) {
    return BadUrl(text, "its host is neither a name nor an address");
  }
  return Url{tls, false, std::string(host.empty() ? "0.0.0.0" : host), *port};
}
}  // namespace

std::string Url::Address() const {
  if (unix_socket) return host;
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

std::string Url::ToString() const {
  return std::string(unix_socket ? "unix" : "http") + (tls ? "s://" : "://") + Address();
}

Result<Url> ParseUrl(std::string_view text) {
  const std::size_t mark = text.find("://");
  const std::string scheme = Lowered(text.substr(0, mark == std::string_view::npos ? 0 : mark));
  if (scheme == "http" || scheme == "https") {
    return ParseAddress(text, text.substr(mark + 3), scheme == "https");
  }
  if (scheme != "unix" && scheme != "unixs") {
    return BadUrl(text, "it must start with http://, https://, unix:// or unixs://");
  }
  if (text.size() == mark + 3) return BadUrl(text, "it has no path");
  return Url{scheme == "unixs", true, std::string(text.substr(mark + 3)), 0};
}

Result<Url> ParseEndpoint(std::string_view text, bool tls) {
  return text.find("://") == std::string_view::npos ? ParseAddress(text, text, tls)
                                                    : ParseUrl(text);
}
}  // namespace holdfast
