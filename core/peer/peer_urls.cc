#include "core/peer/peer_urls.h"

#include <algorithm>

namespace holdfast {
bool IsLocal(const Url& url) {
  const bool numeric = url.host.find_first_not_of("0123456789.") == std::string::npos;
  return url.unix_socket || (numeric && url.host.starts_with("127.")) || url.host == "localhost" ||
         url.host == "::1";
}

bool OnLoopback(const MemberOptions& options) {
  return std::ranges::all_of(options.peer_urls, [](const std::string& text) {
    const Result<Url> url = ParseUrl(text);
    return url.ok() && IsLocal(*url);
  });
}

bool MovedToTls(const std::string& before, const std::string& after) {
  const std::size_t colon = before.find(':');
  return colon != std::string::npos && after == std::string(before).insert(colon, "s");
}

const MemberInfo* FindByUrls(const Membership& membership, const std::vector<std::string>& urls,
                             MemberId except) {
  for (const MemberInfo& member : membership.members) {
    if (member.id == except) continue;
    if (std::ranges::find_first_of(member.peer_urls, urls) != member.peer_urls.end())
      return &member;
  }
  return nullptr;
}
}  // namespace holdfast
