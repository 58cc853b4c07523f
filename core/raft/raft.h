#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "core/base/instant.h"
#include "core/base/log_state.h"
#include "core/base/random.h"
#include "core/raft/log.h"
#include "core/raft/messages.h"
#include "core/raft/roles.h"

namespace holdfast::raft {
// Timing decides only how soon things happen. No value here can make an answer wrong.
struct Timing {
  Duration heartbeat = 50ms;
  Duration election = 250ms;
  // How long this member lets better placed ones campaign first.
  Duration campaign_delay{};
  // It should lead only if nobody else can, so it takes no short cut to a campaign.
  bool reluctant = false;
  Duration round_trip{};  // To the farthest voter.
};

// What the disk held.
struct Recovered {
  HardState hard_state;
  LogBase base;
  std::vector<LogEntry> entries;
  LogIndex committed;
};

// What to put on disk: the entries after `previous` up to `last`, in place of any that were there.
struct Write {
  HardState hard_state;
  EntryId previous;
  LogIndex last;
  LogIndex committed;
};

// One member's Raft: elections, replication, membership and read barriers. It has no clock, socket
// or file. Each turn its owner calls SetTime, then feeds it messages and proposals, calls Flush,
// and carries out TakeMessages, TakeReads and BeginWrite. Entries up to committed() may be applied.
//
// It relies on the disk to keep whatever a finished write held, and on the network for nothing.
class Raft {
 public:
  static constexpr std::size_t kMaxAppendBytes = 1 << 20;
  // Per follower. At the limit the leader waits for its acknowledgements.
  static constexpr std::size_t kMaxInFlightBytes = 8 << 20;
  // Uncommitted or unsynced. At the limit the leader takes no proposals.
  static constexpr std::size_t kMaxBacklogBytes = 64 << 20;
  // Further read requests are dropped, and their senders ask again.
  static constexpr std::size_t kMaxPendingReads = 16384;
  // A commit that takes longer than this, and two round trips, stops the replicated clock.
  static constexpr Duration kCommitAllowance = 250ms;

  // `process` is random for each run, and not zero.
  Raft(MemberId self, std::uint64_t process, Recovered recovered, Instant now);

  void SetTime(Instant now);
  void SetTiming(const Timing& timing) { timing_ = timing; }
  // This process did not run for that long, so the silence says nothing about the others.
  void Excuse(Duration pause);
  void Step(Message message);
  // Acts on timeouts, and turns all that the turn brought into one message for each peer.
  void Flush();
  [[nodiscard]] Instant NextDeadline() const;
  std::vector<Message> TakeMessages() { return std::exchange(outbox_, {}); }

  // One write is under way at a time. With `even_if_empty` it serves to record committed().
  std::optional<Write> BeginWrite(bool even_if_empty = false);
  void FinishWrite();

  // For the leader, while accepting().
  void Propose(EntryKind kind, Origin origin, SharedBytes data);
  // Asks for the index that a read beginning now must wait for. The request may be lost.
  void RequestRead(std::uint64_t id);
  std::vector<ReadIndexResponse> TakeReads() { return std::exchange(reads_, {}); }
  // For the leader. It takes no proposals until the voter has taken over, or has failed to in time.
  void TransferLeadership(MemberId successor);
  void Resign();
  // There is evidence that the leader has died. Those who still hear it will refuse their votes.
  void SuspectLeader();
  // Its disk has lost an unknown amount. It neither votes nor campaigns until ResumeVoting, which
  // says how far it may have come. From then on it votes as if it still held that much.
  void Abstain();
  void ResumeVoting(Term term, EntryId end);

  // A snapshot is on disk, begun while hard_state_synced() in the term that it was sent in. True if
  // it takes the log's place, and so must take the state's; false if the log already leads there.
  bool Restore(LogBase base);
  // For the leader: a snapshot at `index` is on its way, so the entries after it are kept.
  void ExpectSnapshot(MemberId follower, LogIndex index);
  void EndSnapshot(MemberId follower);
  // Frees applied entries. Those that a follower needs stay, up to `most` bytes; `least` always do.
  void Trim(LogIndex applied, std::size_t least, std::size_t most);

  [[nodiscard]] MemberId self() const { return self_; }
  [[nodiscard]] std::uint64_t process() const { return process_; }
  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] const Timing& timing() const { return timing_; }
  [[nodiscard]] const HardState& hard_state() const { return hard_state_; }
  // The latest, which may not be committed.
  [[nodiscard]] const Membership& membership() const { return log_.membership(); }
  [[nodiscard]] Term term() const { return hard_state_.term; }
  [[nodiscard]] MemberId leader() const;
  [[nodiscard]] const Leader* leading() const { return std::get_if<Leader>(&role_); }
  // It leads, is not handing over, and has room.
  [[nodiscard]] bool accepting() const;
  // It is accepting, and both an entry of its term and the last membership change are committed.
  [[nodiscard]] bool may_change_membership() const;
  [[nodiscard]] const RaftLog& log() const { return log_; }
  [[nodiscard]] LogIndex committed() const { return committed_; }
  [[nodiscard]] LogIndex synced() const { return synced_; }
  [[nodiscard]] bool hard_state_synced() const { return synced_hard_state_ == hard_state_; }
  [[nodiscard]] bool owes_entries() const { return hard_state_.owed > log_.end(); }
  [[nodiscard]] bool abstaining() const { return hard_state_.owed == kUnknownEnd; }
  // The term on its disk, and up to where the disk is known to hold the log of that term's leader.
  [[nodiscard]] std::pair<Term, LogIndex> SyncedInTerm() const;
  // The replicated clock: exact on the leader, an estimate elsewhere.
  [[nodiscard]] ClusterTime clock() const;

 private:
  static constexpr EntryId kUnknownEnd{Term(INT64_MAX), LogIndex(0)};

  template <typename Body>
  void Send(MemberId to, Body body) {
    outbox_.push_back({to, term(), std::move(body)});
  }
  void BecomeFollower(Term term, MemberId leader);

  // election.cc
  void On(MemberId from, Term term, const RequestVote& request);
  void On(MemberId from, Term term, const RequestVoteResponse& reply);
  void On(MemberId from, const TimeoutNow& invitation);
  void On(MemberId from, const Resignation& resignation);
  void Campaign(bool pre_vote);
  void FlushCandidate(Candidate& candidate);
  [[nodiscard]] bool MayCampaign() const;
  [[nodiscard]] bool HearsLeader() const;
  [[nodiscard]] Instant CampaignTime(const Follower& follower) const;

  // follower.cc
  Follower& Follow(MemberId leader);
  void On(MemberId from, AppendEntries& append);
  void On(MemberId from, const Heartbeat& heartbeat);
  void On(MemberId from, const ReadIndexResponse& reply);
  void FlushFollower(Follower& follower);

  // leader.cc
  void BecomeLeader();
  void On(MemberId from, const AppendResponse& ack);
  void On(MemberId from, const AppendReject& mismatch);
  void On(MemberId from, const ReadIndexRequest& request);
  void FlushLeader(Leader& leader);
  void TrackMembers(Leader& leader);
  [[nodiscard]] Instant NextAppend(const Progress& progress) const;
  void Replicate(MemberId id, Progress& progress);
  void SendHeartbeats(Leader& leader);
  bool AskBareMajority(Leader& leader);
  void AnswerReads(Leader& leader);
  void InviteSuccessor(Leader& leader);
  [[nodiscard]] Instant NextRound(const Leader& leader) const;
  // The highest value that a majority of voters has reached.
  template <typename Value>
  Value MajorityReached(const Leader& leader, Value own, Value Progress::*field) const;

  MemberId self_;
  std::uint64_t process_;
  Random random_;
  Instant now_;
  Timing timing_;
  std::variant<Follower, Candidate, Leader> role_;
  Duration jitter_{};  // Added to the wait before a campaign, to break ties.
  int failed_elections_ = 0;

  HardState hard_state_;
  RaftLog log_;
  LogIndex committed_;
  LogIndex needed_after_;
  ClusterTime heard_clock_;
  Instant heard_clock_at_;

  // synced_ <= written_ <= log_.last(), where written_ includes the write under way.
  HardState synced_hard_state_;
  LogIndex synced_;
  LogIndex written_;
  std::optional<HardState> writing_;

  std::vector<Message> outbox_;
  std::vector<ReadIndexResponse> reads_;
};
}  // namespace holdfast::raft
