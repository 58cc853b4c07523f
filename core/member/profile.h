#pragma once
#include <string>
#include <vector>

#include "core/member/options.h"
#include "core/member/post.h"
#include "core/raft/membership.h"

// A member's profile in its three forms: settings, membership and message.
namespace holdfast {
MemberProfile ProfileOf(const MemberOptions& options);
MemberProfile FromMessage(const peer::Profile& message);
peer::Profile ToMessage(const MemberProfile& profile);

template <typename Strings>
std::vector<std::string> ToList(const Strings& strings) {
  return {strings.begin(), strings.end()};
}

// The member that has any of these peer URLs, if there is one.
const MemberInfo* FindByUrls(const Membership& membership, const std::vector<std::string>& urls);
}  // namespace holdfast
