#pragma once
#include "core/api/node.pb.h"
#include "core/health/local_health.h"

// What a replica shows in `holdfast status`.
namespace holdfast {
// A member's modules, to be read and never changed.
struct ReplicaView {
  const MemberOptions& options;
  const Env& env;
  const RaftNode& node;
  const raft::Raft& raft;
  const FailureDetector& peers;
  const LocalHealth& health;
  const PeerTransport& transport;
  const EventLog& events;
};

// Set when the voters are laid out so that the loss of one zone stops the cluster.
std::optional<std::string> ZoneWarning(const Membership& membership);
void DescribeCluster(const ReplicaView& replica, holdfastpb::DescribeResponse& out);
}  // namespace holdfast
