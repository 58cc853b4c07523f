// The clock that leases run on. The leader stamps it on every entry, and a new leader goes on from
// its last entry. So it counts only time in which the cluster could have renewed a lease.
#include <algorithm>

#include "core/raft/raft.h"

namespace holdfast::raft {
ClusterTime Raft::clock() const {
  if (const Leader* own = leading()) return own->clock_base + (now_ - own->active_since);
  const Duration passed = leader() == kNoMember ? Duration() : now_ - heard_clock_at_;
  return std::max(log_.ClockAt(committed_), heard_clock_ + std::min(passed, timing_.election));
}

// The allowance must not follow the election timeout, which itself grows during such a stall.
void Raft::StopClockIfStalled(Leader& leader, Instant before) {
  if (leader.uncommitted_since == kNever) return;
  const Instant overdue = leader.uncommitted_since + kCommitAllowance + 2 * timing_.round_trip;
  if (now_ > overdue) leader.clock_base -= now_ - std::max(before, overdue);
}
}  // namespace holdfast::raft
