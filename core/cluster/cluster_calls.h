#pragma once
#include "core/api/service.h"
#include "core/replication/proposal_queue.h"
#include "core/replication/read_index_batcher.h"

namespace holdfast {
// Answers etcd's Cluster service, and MoveLeader.
class ClusterCalls {
 public:
  static constexpr int kMaxPeerUrls = 16;
  static constexpr std::size_t kMaxUrlBytes = 1024;

  ClusterCalls(Context& context, ProposalQueue& proposals, ReadIndexBatcher& barriers)
      : context_(context), proposals_(proposals), barriers_(barriers) {}

  void Serve(const CallPtr& call, bool brief);
  // Answers a MoveLeader whose outcome is now known.
  void Flush();

  [[nodiscard]] bool idle() const { return move_.call == nullptr; }

 private:
  struct Move {
    CallPtr call;
    MemberId target{};
    Instant deadline;
  };
  [[nodiscard]] Result<peer::Change> ChangeFor(const Call& call) const;
  Status List(const CallPtr& call, bool brief);
  Status Change(const CallPtr& call);
  Status MoveLeader(const CallPtr& call);
  [[nodiscard]] std::string Header() const;
  void AppendMembers(std::string& out, std::uint32_t field, bool brief) const;

  Context& context_;
  ProposalQueue& proposals_;
  ReadIndexBatcher& barriers_;
  Move move_;
};
}  // namespace holdfast
