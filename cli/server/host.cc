#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/udp.hpp>
#include <fstream>
#include <thread>

#include "cli/server/config.h"
#include "core/base/url.h"

namespace holdfast::cli {
namespace {
// Connecting a UDP socket only looks up the route. IPv4, as 0.0.0.0 is, unless `towards` has none.
std::string RoutedAddress(const std::string& towards) {
  using boost::asio::ip::udp;
  const auto url = ParseEndpoint(towards, false);
  if (!url.ok()) return "";
  boost::asio::io_context io;
  boost::system::error_code failed;
  const auto found = udp::resolver(io).resolve(url->host, "9", failed);
  if (found.empty()) return "";
  const auto ipv4 = std::find_if(found.begin(), found.end(), [](const auto& each) {
    return each.endpoint().address().is_v4();
  });
  udp::socket socket(io);
  socket.connect(*(ipv4 != found.end() ? ipv4 : found.begin()), failed);
  return failed ? "" : socket.local_endpoint().address().to_string();
}

std::string FirstAddress() {
  std::string address = "127.0.0.1";
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return address;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
        (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP) {
      address = inet_ntoa(reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr);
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
          UsableCores(), SystemDns(),
          [](const std::string& data_dir) {
            return access((data_dir + "/identity").c_str(), F_OK) == 0;
          }};
}
}  // namespace holdfast::cli
