#include "core/runtime/join_name.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <netdb.h>
#include <resolv.h>

#include <algorithm>
#include <array>

#include "core/base/bytes.h"
#include "core/base/logger.h"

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
  const auto* const begin = reinterpret_cast<const unsigned char*>(answer.data());
  ByteReader reader(answer);
  const auto number = [](ByteReader& from) { return ntohs(from.Fixed<std::uint16_t>()); };
  const auto name = [&](ByteReader& from) {
    std::array<char, NS_MAXDNAME> text{};
    const auto* at = reinterpret_cast<const unsigned char*>(from.rest().data());
    const int size =
        from.empty() ? -1 : ::dn_expand(begin, begin + answer.size(), at, text.data(), NS_MAXDNAME);
    from.Take(static_cast<std::uint64_t>(size));
    return std::string(text.data());
  };
  reader.Take(4);  // The id and the flags.
  const int questions = number(reader);
  const int answers = number(reader);
  reader.Take(4);
  std::vector<Url> targets;
  for (int i = 0; i < questions + answers && reader.ok(); ++i) {
    name(reader);
    const int type = number(reader);
    reader.Take(2);  // The class.
    if (i < questions) continue;
    reader.Take(4);  // The time to live.
    ByteReader data(reader.Take(number(reader)));
    if (type != ns_t_srv) continue;
    data.Take(4);  // The priority and the weight, which do not matter as all are called.
    const std::uint16_t port = number(data);
    std::string target = name(data);
    if (data.ok()) targets.push_back({false, false, std::move(target), port});
  }
  return targets;
}

Result<std::vector<Url>> ResolveJoinName(const std::string& name, bool tls) {
  std::vector<Url> addresses;
  if (name.find(':') == std::string::npos) {
    for (const Url& target : QuerySrv(name)) AddAddresses(target, tls, addresses);
  } else {
    const Result<Url> url = ParseEndpoint(name, tls);
    HOLDFAST_TRY(url);
    AddAddresses(*url, url->tls, addresses);
  }
  if (addresses.empty()) {
    return Error(Code::kUnavailable,
                 Quoted(name) + " has no address; give HOST:PORT, or a name with SRV records");
  }
  return addresses;
}
}  // namespace holdfast
