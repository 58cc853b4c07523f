#pragma once
#include <cstddef>
#include <functional>
#include <string>

namespace holdfast::cli {
// What stands in for a listen address such as 0.0.0.0 when others are told where to call.
struct Host {
  std::string name;
  // The address from which this host reaches HOST:PORT, or else its first that is not loopback. It
  // may wait for DNS, but sends nothing to that host.
  std::function<std::string(const std::string& towards)> address;
  std::size_t cores = 1;  // Those that this process may use, within its container's quota.
};

Host ThisHost();
}  // namespace holdfast::cli
