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
// Shows knowledge of the token, for this request only. Empty without a token.
std::string JoinProof(const std::string& token, const peer::JoinRequest& request);
// The same, for `holdfast cluster init`.
std::string ClusterInitProof(const std::string& token);
// Whether its peers are all on this machine.
bool OnLoopback(const MemberOptions& options);

template <typename Strings>
std::vector<std::string> ToList(const Strings& strings) {
  return {strings.begin(), strings.end()};
}

// The member, other than `except`, that has any of these peer URLs, if there is one.
const MemberInfo* FindByUrls(const Membership& membership, const std::vector<std::string>& urls,
                             MemberId except = kNoMember);
}  // namespace holdfast
