#pragma once
#include "core/member/member.h"
#include "core/member/replica.h"

namespace holdfast {
// The simulator's way into a member. It is a friend, so the product needs no accessors for it.
struct MemberInspector {
  explicit MemberInspector(const Member& member) : replica(member.replica_.get()) {}

  [[nodiscard]] const RaftNode& node() const { return replica->node_; }
  [[nodiscard]] const ClusterIdentity& identity() const { return replica->identity_; }
  [[nodiscard]] EventLog& events() const { return replica->events_; }
  [[nodiscard]] const peer::HealthReport& health() const {
    return replica->health_.health_report();
  }
  [[nodiscard]] KvStateMachine& machine() const { return *replica->machine_; }

  Replica* replica;  // Null unless the member is in a cluster.
};

struct MvccInspector {
  static const std::deque<SlicedDeletion>& DeletionsOf(const MvccStore& store) {
    return store.deletions_;
  }
};
}  // namespace holdfast
