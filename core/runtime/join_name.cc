#include <arpa/nameser.h>
#include <netdb.h>
#include <resolv.h>

#include <algorithm>
#include <array>

#include "core/base/logger.h"
#include "core/runtime/initial_cluster.h"
#include "core/runtime/join_dialer.h"

namespace holdfast {
namespace {
void AddAddresses(const Url& url, bool tls, std::vector<Url>& out) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(url.host.c_str(), nullptr, &hints, &found) != 0) return;
  for (const addrinfo* each = found; each != nullptr && out.size() < kMaxJoinAddresses;
       each = each->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    if (::getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0) {
      out.push_back({tls, false, host.data(), url.port});
    }
  }
  ::freeaddrinfo(found);
}

std::vector<Url> QuerySrv(const std::string& name) {
  std::string answer(NS_MAXMSG, '\0');
  const int size = ::res_search(name.c_str(), ns_c_in, ns_t_srv,
                                reinterpret_cast<unsigned char*>(answer.data()), NS_MAXMSG);
  answer.resize(static_cast<std::size_t>(std::clamp(size, 0, NS_MAXMSG)));
  return ReadSrvAnswer(answer);
}
}  // namespace

std::vector<Url> ReadSrvAnswer(std::string_view answer) {
  std::vector<Url> targets;
  ns_msg message{};
  if (::ns_initparse(reinterpret_cast<const unsigned char*>(answer.data()),
                     static_cast<int>(answer.size()), &message) != 0)
    return targets;
  ns_rr record{};
  for (int i = 0; ::ns_parserr(&message, ns_s_an, i, &record) == 0; ++i) {
    // The priority and the weight come first. They do not matter, as every target is called.
    constexpr int kPortAt = 4;
    constexpr int kTargetAt = 6;
    std::array<char, NS_MAXDNAME> target{};
    if (record.type == ns_t_srv && record.rdlength > kTargetAt &&
        ::dn_expand(ns_msg_base(message), ns_msg_end(message), record.rdata + kTargetAt,
                    target.data(), NS_MAXDNAME) > 0)
      targets.push_back({false, false, target.data(),
                         static_cast<std::uint16_t>(::ns_get16(record.rdata + kPortAt))});
  }
  return targets;
}

Dns SystemDns() {
  return {QuerySrv, [](const Url& url) {
            std::vector<Url> addresses;
            AddAddresses(url, url.tls, addresses);
            return addresses;
          }};
}

Result<std::vector<Url>> ResolveJoinName(const std::string& name, bool tls) {
  std::vector<Url> addresses;
  if (name.find(':') == std::string::npos) {
    for (const Url& target : QuerySrv(name)) AddAddresses(target, tls, addresses);
  } else {
    HOLDFAST_ASSIGN(const Url url, ParseEndpoint(name, tls));
    AddAddresses(url, url.tls, addresses);
  }
  if (addresses.empty()) {
    return Error(Code::kUnavailable,
                 Quoted(name) + " has no address; give HOST:PORT, or a name with SRV records");
  }
  return addresses;
}
}  // namespace holdfast
