#pragma once
#include "core/api/service.h"
#include "core/replication/raft_node.h"

namespace holdfast {
// Answers etcd's Cluster service, and MoveLeader.
class ClusterCalls {
 public:
  static constexpr int kMaxPeerUrls = 16;
  static constexpr std::size_t kMaxUrlBytes = 1024;

  ClusterCalls(const Env& env, RaftNode& node, EventLog& events, ClusterId cluster)
      : env_(env), node_(node), raft_(node.raft()), events_(events), cluster_(cluster) {}

  void Serve(const CallPtr& call, bool brief);
  // Answers a MoveLeader whose outcome is now known.
  void Flush();

 private:
  struct Move {
    CallPtr call;
    MemberId target{};
    Instant deadline;
  };
  Status List(const CallPtr& call, bool brief);
  template <typename Request>
  Status Change(const CallPtr& call, peer::ConfChange::Kind kind);
  Status MoveLeader(const CallPtr& call);
  [[nodiscard]] std::string Header() const;
  void AppendMembers(std::string& out, std::uint32_t field, bool brief) const;

  const Env& env_;
  RaftNode& node_;
  const raft::Raft& raft_;
  EventLog& events_;
  ClusterId cluster_;
  Move move_;
};
}  // namespace holdfast
