#pragma once
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "core/replication/proposal_queue.h"
#include "core/replication/read_index_batcher.h"
#include "core/replication/snapshot_receiver.h"
#include "core/replication/snapshot_saver.h"
#include "core/replication/snapshot_sender.h"
#include "core/replication/wal_writer.h"

namespace holdfast {
// The only owner of a member's Raft. It connects Raft to the WAL, the peers and the state machine,
// and runs proposals, ReadIndex and snapshots through it. All other code sees Raft as const, and
// changes it through this class.
//
// A turn is SetTime, any messages and requests, InstallSnapshot, FlushRequests, Replicate, Apply
// and Finish.
class RaftNode {
 public:
  // Past it a membership change is dropped, and its proposer sends it again.
  static constexpr std::size_t kMaxQueuedConfChanges = 64;

  // What the data directory held. Its snapshot, if any, is in the state machine already.
  struct Recovered {
    raft::Recovered raft;
    std::unique_ptr<storage::Wal> wal;
    std::uint64_t snapshot_bytes = 0;
    MemberId copied_from{};
    std::vector<ClusterId> ancestors;
  };
  // A membership change that some member has proposed, and that the leader has yet to judge.
  struct QueuedConfChange {
    Term term;
    MemberId proposer{};
    Origin origin;
    peer::ConfChange change;
  };
  struct InstalledSnapshot {
    MemberId source{};
    bool repaired = false;  // It has replaced a corrupt state.
  };
  using OnApplied = std::function<void(const LogEntry&)>;

  RaftNode(const MemberOptions& options, const Env& env, PeerTransport& transport, EventLog& events,
           StateMachine& machine, Recovered recovered, Instant now);

  // `pause` is for how long this process did not run, if that was long enough to matter.
  void SetTime(Instant now, Duration pause);
  void SetTiming(const raft::Timing& timing) { raft_.SetTiming(timing); }
  // Ignores the messages that are not about replication.
  void OnMessage(Envelope& envelope);

  // `done` runs once, perhaps before this returns. See ProposalQueue and ReadIndexBatcher.
  void Propose(EntryKind kind, std::string data, CallPtr call, bool urgent,
               ProposalQueue::Done done);
  void ReadIndex(ReadIndexBatcher::Done done);
  // Fails every proposal and read that waits. A proposal that has left gets a time-out instead.
  void FailPending(const Error& error);

  // For the leader, while Raft is accepting(): appends an entry that changes no state.
  void AppendNoOp(std::string data);
  // For the leader. There is one only while Raft may_change_membership().
  std::optional<QueuedConfChange> TakeConfChange();
  void AppendConfChange(Origin origin, const Membership& next);
  void RejectConfChange(const QueuedConfChange& queued, const Error& error);
  // As in Raft.
  void TransferLeadership(MemberId to) { raft_.TransferLeadership(to); }
  void SuspectLeader() { raft_.SuspectLeader(); }
  void ForgetAcknowledgements(MemberId voter) { raft_.ForgetAcknowledgements(voter); }
  void Abstain() { raft_.Abstain(); }
  void ResumeVoting(Term term, EntryId end) { raft_.ResumeVoting(term, end); }

  // Puts a peer's snapshot in place, if one has arrived whole.
  std::optional<InstalledSnapshot> InstallSnapshot();
  // Sends the turn's proposals and reads towards the leader.
  void FlushRequests();
  // Ticks Raft, starts its write to the WAL and sends its messages. With `closing`, the WAL records
  // the commit index without waiting for a lull.
  void Replicate(bool closing);
  // Does a slice of any large deletion, applies a bounded number of committed entries, and answers
  // whoever waited for them.
  void Apply(const OnApplied& on_applied);
  // Saves a snapshot if one is due, and frees old entries. Returns when it next wants a turn.
  Instant Finish();

  // The state as of the applied index, as the pieces of a snapshot file.
  std::unique_ptr<SnapshotStream> Snapshot();
  void SaveSnapshotSoon() { saver_.RetryNow(); }
  // Until a peer's snapshot replaces the state, nothing is applied to it and it is not passed on.
  // The member goes on storing entries and voting.
  void MarkCorrupt() { corrupt_ = true; }
  void MarkCopyConfirmed() { copied_from_ = kNoMember; }

  [[nodiscard]] const raft::Raft& raft() const { return raft_; }
  [[nodiscard]] const WalWriter& wal() const { return wal_; }
  [[nodiscard]] const ProposalQueue& proposals() const { return proposals_; }
  [[nodiscard]] std::size_t pending_reads() const { return reads_.size(); }
  [[nodiscard]] bool receiving_snapshot() const { return receiver_.busy(); }
  [[nodiscard]] std::uint64_t snapshots_saved() const { return saver_.saved(); }
  [[nodiscard]] std::uint64_t snapshots_installed() const { return snapshots_installed_; }
  [[nodiscard]] bool corrupt() const { return corrupt_; }
  // Set while the state is a copy of that member's, and has not yet matched another's.
  [[nodiscard]] MemberId copied_from() const { return copied_from_; }
  [[nodiscard]] bool may_apply() const {
    return raft_.applied() < raft_.committed() && !corrupt_ && !too_old_;
  }
  [[nodiscard]] bool may_snapshot() const { return !corrupt_ && !machine_.deleting(); }
  [[nodiscard]] const std::optional<Exit>& exit() const {
    return too_old_ ? too_old_ : wal_.exit();
  }

 private:
  bool Append(MemberId proposer, Origin origin, EntryKind kind, SharedBytes data);
  void RepeatRejection(MemberId to, const peer::ForwardedProposals& forward);

  const MemberOptions& options_;
  const Env& env_;
  PeerTransport& transport_;
  EventLog& events_;
  StateMachine& machine_;
  const std::vector<ClusterId> ancestors_;
  raft::Raft raft_;
  WalWriter wal_;
  ProposalDeduper deduper_;
  ProposalQueue proposals_;
  ReadIndexBatcher reads_;
  SnapshotSaver saver_;
  SnapshotSender sender_;
  SnapshotReceiver receiver_;
  std::deque<QueuedConfChange> conf_changes_;
  std::deque<peer::PeerMessage> rejections_;  // The latest kMaxQueuedConfChanges.
  Membership addressed_;                      // As the transport has it.
  MemberId copied_from_;
  bool corrupt_ = false;
  bool blocked_ = false;  // The next entry waits for a deletion, so that goes on without a rest.
  Instant next_slice_;
  std::uint64_t snapshots_installed_ = 0;
  std::optional<Exit> too_old_;
};
}  // namespace holdfast
