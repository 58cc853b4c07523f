#pragma once
#include <cstdint>
#include <memory>

#include "core/cluster/cluster_identity.h"
#include "core/replication/raft_node.h"
#include "core/state/machine/kv_state_machine.h"

namespace holdfast {
// What a member's data directory holds.
struct Recovery {
  ClusterIdentity identity;
  std::unique_ptr<KvStateMachine> machine =
      std::make_unique<KvStateMachine>();  // As of the snapshot.
  RaftNode::Recovered node{};
  storage::WalContents contents{};
  Membership latest{};  // The newest that could be read.
  std::optional<Error> snapshot_damage{};
  std::string repair{};  // The damage that was set aside, if any.
};

// Only reads. Of `node.raft` it fills just the base.
Result<Recovery> ReadDirectory(storage::FileSystem& files, const storage::MemberIdentity& identity,
                               std::size_t segment_bytes);

// Readies the data directory of a member that is in a cluster. Damaged files are set aside, to be
// made good by its peers; if it has no peers, it fails and changes nothing.
Result<Recovery> OpenDataDir(const MemberOptions& options, const Env& env,
                             const storage::MemberIdentity& identity);
}  // namespace holdfast
