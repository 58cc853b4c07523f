#pragma once
#include <vector>

#include "core/integrity/file_check.h"
#include "core/integrity/scrubber.h"
#include "core/integrity/verifier.h"
#include "core/replication/read_index_batcher.h"
#include "core/replication/snapshot_receiver.h"
#include "core/replication/snapshot_saver.h"

namespace holdfast {
// Acts on what the checks find. A wrong state is fenced at once and reloaded from a peer, while the
// member goes on storing entries and voting. A wrong file is replaced from the state.
class Repairer {
 public:
  Repairer(Context& context, Inspectable& state, const FailureDetector& links,
           ProposalQueue& proposals, ReadIndexBatcher& barriers, SnapshotSaver& saver,
           const SnapshotReceiver& receiver);

  // Repair.Resync and Repair.Verify.
  void Serve(const CallPtr& call);
  void OnNote(MemberId from, const peer::PeerMessage& note);
  void NoteApplied(const LogEntry& entry);
  void NoteInstalled(MemberId source);
  // Each heartbeat.
  void Review();
  // Each turn. Returns when it next wants one.
  Instant Flush();
  void Describe(holdfastpb::DescribeResponse& out) const { auditor_.Describe(out); }

 private:
  static constexpr std::size_t kMaxResyncs = 16;
  struct Resync {
    CallPtr call;
    MemberId member{};
    std::uint64_t repairs = 0;  // Its count before.
  };
  Status BeginResync(const CallPtr& call);
  void ReviewResyncs();
  void Fence(const std::string& cause, std::vector<MemberId> donors);
  void AskForState();
  void OrderScrub(bool soon);
  void KeepFilesAside();
  void CountRepair(const std::string& cause);

  Context& context_;
  Inspectable& state_;
  const FailureDetector& links_;
  ProposalQueue& proposals_;
  ReadIndexBatcher& barriers_;
  SnapshotSaver& saver_;
  const SnapshotReceiver& receiver_;
  CorruptionChecker auditor_;
  Scrubber scrubber_;
  Verifier verifier_;
  FileCheck file_check_;

  LogIndex replayed_;  // Orders up to here are from before this run.
  Instant last_scrub_;
  Instant next_snapshot_;
  std::vector<Resync> resyncs_;
  std::string cause_;
  std::vector<MemberId> donors_;  // Empty for any.
  std::size_t attempts_ = 0;
  Instant next_request_;
};
}  // namespace holdfast
