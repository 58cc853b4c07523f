#pragma once
#include <string>
#include <vector>

#include "core/env/member_options.h"
#include "core/raft/membership.h"

namespace holdfast {
// Whether only this machine can reach the member's peer URLs.
bool OnLoopback(const MemberOptions& options);

// The member, other than `except`, that has any of these peer URLs, if there is one.
const MemberInfo* FindByUrls(const Membership& membership, const std::vector<std::string>& urls,
                             MemberId except = kNoMember);
}  // namespace holdfast
