#pragma once
#include <optional>

#include "core/state/store/store.h"

namespace holdfast {
// Decides when leases, sessions, logins and tokens expire. Returns the cut-off of the Op::kExpire
// that the leader should propose at `now`, or nothing if none is due.
//
// The whole rule has these parts:
// - Deadlines are on a clock that stops while nothing commits (core/raft/replicated_clock.cc).
// - A new leader expires nothing for one election timeout (`may_expire` in core/member/replica.cc).
// - The leader proposes the cut-off (core/server/leader_tasks.cc).
// - Each member removes what is due by then (ApplyExpire in core/state/apply/lease_commands.cc).
// - A grant or renewal states only the TTL that is left when it is answered (core/api/lease_ttl.h).
std::optional<ClusterTime> ExpiryCutoff(const Store& store, ClusterTime now);
}  // namespace holdfast
