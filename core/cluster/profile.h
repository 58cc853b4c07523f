#pragma once
#include <string>
#include <vector>

#include "core/env/member_options.h"
#include "core/peer/peer_transport.h"
#include "core/raft/membership.h"

// How a member presents itself: in its settings, in the membership and in messages.
namespace holdfast {
MemberProfile ProfileOf(const MemberOptions& options);
MemberProfile FromMessage(const peer::Profile& message);
peer::Profile ToMessage(const MemberProfile& profile);

// Why a member cannot be in the cluster.
std::string TooOld(std::uint32_t cluster_level, std::uint32_t own_level);

template <typename Strings>
std::vector<std::string> ToList(const Strings& strings) {
  return {strings.begin(), strings.end()};
}
}  // namespace holdfast
