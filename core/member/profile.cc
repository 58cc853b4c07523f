#include "core/member/profile.h"

#include <algorithm>

namespace holdfast {
MemberProfile ProfileOf(const MemberOptions& options) {
  return {options.name, options.client_urls, options.zone, options.leader_priority, kFeatureLevel};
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

const MemberInfo* FindByUrls(const Membership& membership, const std::vector<std::string>& urls) {
  for (const MemberInfo& member : membership.members) {
    if (std::ranges::find_first_of(member.peer_urls, urls) != member.peer_urls.end())
      return &member;
  }
  return nullptr;
}
}  // namespace holdfast
