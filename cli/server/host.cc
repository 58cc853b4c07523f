#include "cli/server/host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

#include "core/base/url.h"

namespace holdfast::cli {
namespace {
std::string AddressText(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  return text.data();
}

// Connecting a UDP socket only looks up the route. IPv4, as 0.0.0.0 is, unless `towards` has none.
std::string RoutedAddress(const std::string& towards) {
  const auto url = ParseEndpoint(towards, false);
  addrinfo hints{};
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (!url.ok() || getaddrinfo(url->host.c_str(), "9", &hints, &found) != 0) return "";
  const addrinfo* target = found;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (each->ai_family == AF_INET && target->ai_family != AF_INET) target = each;
  }
  const int descriptor = socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sockaddr_storage storage{};
  auto* local = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const bool routed = connect(descriptor, target->ai_addr, target->ai_addrlen) == 0 &&
                      getsockname(descriptor, local, &size) == 0;
  close(descriptor);
  freeaddrinfo(found);
  return routed ? AddressText(local) : "";
}

std::string FirstAddress() {
  std::string address = "127.0.0.1";
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return address;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
        (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP) {
      address = AddressText(each->ifa_addr);
      break;
    }
  }
  freeifaddrs(interfaces);
  return address;
}

std::size_t UsableCores() {
  cpu_set_t allowed;
  const std::size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                                : std::thread::hardware_concurrency();
  // "max 100000" for no limit, which does not parse.
  std::size_t quota = 0;
  std::size_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) || period == 0) return cores;
  return std::min(cores, quota / period);
}
}  // namespace

Host ThisHost() {
  std::array<char, 256> name{};
  return {gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost",
          [](const std::string& towards) {
            const std::string routed = RoutedAddress(towards);
            return routed.empty() ? FirstAddress() : routed;
          },
          UsableCores()};
}
}  // namespace holdfast::cli
