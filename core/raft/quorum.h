#pragma once
#include <algorithm>
#include <array>
#include <map>

#include "core/raft/membership.h"
#include "core/raft/roles.h"

namespace holdfast::raft {
// The highest value that a majority of the voters has reached, given each one's by its id.
template <typename ValueOf>
auto MajorityReached(const Membership& membership, ValueOf value_of) {
  std::array<decltype(value_of(kNoMember)), Membership::kMaxVoters> values{};
  std::size_t count = 0;
  for (const MemberInfo& member : membership.members) {
    if (!member.learner) values.at(count++) = value_of(member.id);
  }
  const auto middle = values.begin() + (count - 1) / 2;
  std::nth_element(values.begin(), middle, values.begin() + count);
  return *middle;
}

// For the leader `self`, which has `own`. The voters are those of the latest membership in the log,
// committed or not (thesis, 4.1). A leader that is not among them does not count itself (4.2.2).
template <typename Value>
Value MajorityReached(const Membership& membership, const Leader& leader, MemberId self, Value own,
                      Value Progress::*field) {
  return MajorityReached(
      membership, [&](MemberId id) { return id == self ? own : leader.followers.at(id).*field; });
}

// For the follower `self`, which has `own` and has heard `others`.
template <typename Value>
Value MajorityReached(const Membership& membership, const std::map<MemberId, Value>& others,
                      MemberId self, Value own) {
  return MajorityReached(membership, [&](MemberId id) {
    if (id == self) return own;
    const auto heard = others.find(id);
    return heard == others.end() ? Value() : heard->second;
  });
}
}  // namespace holdfast::raft
