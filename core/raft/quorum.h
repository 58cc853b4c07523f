#pragma once
#include <algorithm>
#include <array>

#include "core/raft/membership.h"
#include "core/raft/roles.h"

namespace holdfast::raft {
// The highest value that a majority of the voters has reached, where the leader `self` has `own`.
// The voters are those of the latest membership in the log, committed or not (thesis, 4.1). A
// leader that is not among them does not count itself (4.2.2).
template <typename Value>
Value MajorityReached(const Membership& membership, const Leader& leader, MemberId self, Value own,
                      Value Progress::*field) {
  std::array<Value, Membership::kMaxVoters> values{};
  std::size_t count = 0;
  for (const MemberInfo& member : membership.members) {
    if (member.learner) continue;
    values.at(count++) = member.id == self ? own : leader.followers.at(member.id).*field;
  }
  const auto middle = values.begin() + (count - 1) / 2;
  std::nth_element(values.begin(), middle, values.begin() + count);
  return *middle;
}
}  // namespace holdfast::raft
