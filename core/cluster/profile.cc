#include "core/cluster/profile.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/auth/secrets.h"
#include "core/base/url.h"

namespace holdfast {
MemberProfile ProfileOf(const MemberOptions& options) {
  return {options.name, options.client_urls, options.zone, options.leader_priority,
          options.max_feature_level};
}

MemberProfile FromMessage(const peer::Profile& message) {
  return {message.name(), ToList(message.client_urls()), message.zone(), message.leader_priority(),
          message.feature_level()};
}

peer::Profile ToMessage(const MemberProfile& profile) {
  peer::Profile message;
  message.set_name(profile.name);
  message.mutable_client_urls()->Assign(profile.client_urls.begin(), profile.client_urls.end());
  message.set_zone(profile.zone);
  message.set_leader_priority(profile.leader_priority);
  message.set_feature_level(profile.feature_level);
  return message;
}

std::string TooOld(std::uint32_t cluster_level, std::uint32_t own_level) {
  return fmt::format(
      "the cluster is at feature level {}, and this member goes only to {}: run a "
      "newer version, or raise --max-feature-level",
      cluster_level, own_level);
}

std::string JoinProof(const std::string& token, const peer::JoinRequest& request) {
  if (token.empty()) return {};
  std::string claim;
  AppendFixed(claim, request.directory());
  for (const std::string& url : request.peer_urls()) AppendSized(claim, url);
  return Hmac(token, claim);
}

std::string ClusterInitProof(const std::string& token) { return Hmac(token, "cluster init"); }

bool OnLoopback(const MemberOptions& options) {
  return std::ranges::all_of(options.peer_urls, [](const std::string& text) {
    const Result<Url> url = ParseUrl(text);
    if (!url.ok()) return false;
    const bool numeric = url->host.find_first_not_of("0123456789.") == std::string::npos;
    return url->unix_socket || (numeric && url->host.starts_with("127.")) ||
           url->host == "localhost" || url->host == "::1";
  });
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
