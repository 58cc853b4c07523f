#pragma once
#include <map>
#include <optional>

#include "core/api/service.h"
#include "core/health/failure_detector.h"
#include "core/replication/raft_node.h"

namespace holdfast {
// Answers Repair.Verify. It orders a scrub, compares the members' sums bucket by bucket, and then
// asks only for the rows of buckets that differ.
class Verifier {
 public:
  static constexpr std::size_t kMaxBuckets = 32;
  static constexpr int kMaxDifferences = 100;

  Verifier(const Env& env, RaftNode& node, const FailureDetector& peers, PeerTransport& transport)
      : env_(env), node_(node), raft_(node.raft()), peers_(peers), transport_(transport) {}

  Status Begin(const CallPtr& call);
  void OnReport(MemberId from, const peer::ScrubReport& report);
  void OnRows(MemberId from, const peer::RowsResponse& rows);
  void Tick();

 private:
  struct Run {
    CallPtr call;
    std::uint64_t id = 0;
    std::optional<LogIndex> index;
    Instant began;
    // When to go on without those that have not answered. Known once this member has.
    Instant deadline = kNever;
    std::map<MemberId, peer::ScrubReport> reports;
    std::optional<std::map<MemberId, peer::RowsResponse>> lists;  // Once they have been asked for.
  };
  void AskForRows(Run& run);
  void Answer(const Run& run) const;

  const Env& env_;
  RaftNode& node_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  PeerTransport& transport_;
  std::optional<Run> run_;
};
}  // namespace holdfast
