#include "core/cluster/profile.h"

#include <fmt/core.h>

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
}  // namespace holdfast
