#pragma once
#include "core/cluster/controllers/autopilot.h"
#include "core/cluster/controllers/leader_placement.h"
#include "core/replication/raft_node.h"

namespace holdfast {
// On the leader, gives the controllers their view and carries out the actions that they return.
class ClusterController {
 public:
  ClusterController(const MemberOptions& options, RaftNode& node, const FailureDetector& peers,
                    LocalHealth& health, EventLog& events, std::size_t founders)
      : options_(options),
        node_(node),
        raft_(node.raft()),
        peers_(peers),
        health_(health),
        events_(events),
        autopilot_(options, founders) {}

  // Each heartbeat, after LocalHealth::Tick.
  void Tick();
  // Each turn: judges the membership changes that were asked for.
  void Flush();

 private:
  void Announce(const peer::ConfChange& change, const Membership& next);

  const MemberOptions& options_;
  RaftNode& node_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  LocalHealth& health_;
  EventLog& events_;
  Autopilot autopilot_;
  LeaderPlacement placement_;
};
}  // namespace holdfast
