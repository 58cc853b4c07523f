#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/result.h"

namespace holdfast {
// Where to listen or dial, as etcd's flags write it.
struct Url {
  bool tls = false;
  bool unix_socket = false;
  std::string host;  // A name, an address without brackets, or a Unix socket's path.
  std::uint16_t port = 0;

  bool operator==(const Url&) const = default;
  // "host:port", or the path.
  [[nodiscard]] std::string Address() const;
  [[nodiscard]] std::string ToString() const;
};

// Takes http://host:port, https://host:port, unix://path and unixs://path.
Result<Url> ParseUrl(std::string_view text);
// The same, and also a bare host:port, whose scheme `tls` decides.
Result<Url> ParseEndpoint(std::string_view text, bool tls);
}  // namespace holdfast
