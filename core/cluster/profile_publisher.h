#pragma once
#include "core/replication/raft_node.h"

namespace holdfast {
// Proposes this member's name, client URLs, zone and so on whenever the membership has old ones. A
// self-managed member does the same for its peer URLs, and any member when it has turned TLS on
// at them.
class ProfilePublisher {
 public:
  ProfilePublisher(const MemberOptions& options, RaftNode& node, std::uint64_t directory)
      : options_(options), node_(node), directory_(directory) {}

  // Each heartbeat.
  void Tick();

 private:
  const MemberOptions& options_;
  RaftNode& node_;
  std::uint64_t directory_;
  Instant next_attempt_;  // It is kNever while one is under way.
};
}  // namespace holdfast
