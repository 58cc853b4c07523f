#pragma once
#include <string>
#include <vector>

#include "core/base/url.h"
#include "core/env/member_options.h"
#include "core/raft/membership.h"

namespace holdfast {
// Whether only this machine can reach it.
bool IsLocal(const Url& url);
// The same, for all of the member's peer URLs.
bool OnLoopback(const MemberOptions& options);

// Whether `after` is the plain-text URL `before` with TLS turned on, and nothing else changed.
bool MovedToTls(const std::string& before, const std::string& after);

// The member, other than `except`, that has any of these peer URLs, if there is one.
const MemberInfo* FindByUrls(const Membership& membership, const std::vector<std::string>& urls,
                             MemberId except = kNoMember);
}  // namespace holdfast
