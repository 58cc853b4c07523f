#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/instant.h"
#include "core/base/log_state.h"
#include "core/base/random.h"
#include "core/raft/log.h"
#include "core/raft/messages.h"
#include "core/raft/roles.h"

// Section numbers here and in the code around Raft are those of Diego Ongaro's thesis, "Consensus:
// Bridging Theory and Practice".
namespace holdfast::raft {
// Timing decides only how soon things happen. No value here can make an answer wrong, as long as
// the disk keeps what it has synced.
struct Timing {
  Duration heartbeat = 50ms;
  Duration election = 250ms;
  // How long this member lets better placed ones campaign first.
  Duration campaign_delay{};
  // It should lead only if nobody else can, so it lets the others answer a candidate first.
  bool last_resort = false;
  Duration round_trip{};         // To the farthest voter.
  Duration commit_round_trip{};  // In which the leader can hear from a majority, at best.

  // How long a caller waits for a write or a ReadIndex.
  [[nodiscard]] Duration request_timeout() const { return 5s + 4 * election; }
  // How long an election may go on before the member says that it has no leader.
  [[nodiscard]] Duration leaderless_after() const { return 1s + 3 * election; }
};

// What the disk held.
struct Recovered {
  HardState hard_state;
  LogBase base;
  std::vector<LogEntry> entries;
  LogIndex committed;
};

// What to put in the WAL: the entries after `previous` up to `last`, in place of any that were
// there.
struct Write {
  HardState hard_state;
  EntryId previous;
  LogIndex last;
  LogIndex committed;
  bool commit_only = false;  // Nothing else has changed.
};

// What Raft's owner has to carry out. The messages may be sent before the write has finished: one
// that depends on the disk is held back until FinishWrite (10.2.1).
struct Ready {
  std::optional<Write> write;  // One is under way at a time.
  std::vector<Message> messages;
  std::vector<ReadIndexResponse> read_indexes;
};

// One member's Raft. It has no clock, socket or file. In each turn its owner calls SetTime, feeds
// it messages and proposals, calls Tick, and carries out TakeReady. Entries up to committed() may
// then be applied.
//
// It relies on the disk to keep whatever a finished write held, and on the network for nothing.
// Each part of the algorithm has a file of its own, named below.
class Raft {
 public:
  static constexpr std::size_t kMaxAppendBytes = 1 << 20;
  // Per follower. At the limit the leader waits for its acknowledgements.
  static constexpr std::size_t kMaxInFlightBytes = 8 << 20;
  // Uncommitted or unsynced. At the limit the leader takes no proposals.
  static constexpr std::size_t kMaxBacklogBytes = 64 << 20;
  // Further ReadIndex requests are dropped, and their senders ask again.
  static constexpr std::size_t kMaxPendingReads = 16384;
  // A commit that takes longer than this, and two round trips, stops the replicated clock.
  static constexpr Duration kCommitAllowance = 250ms;
  // With a commit_round_trip below this, messages to save one would cost more than they gain.
  static constexpr Duration kFarRoundTrip = 500us;

  // `incarnation` tells this run of the member from its others. It is random, and not zero.
  Raft(MemberId self, std::uint64_t incarnation, Recovered recovered, Instant now);

  void SetTime(Instant now);
  void SetTiming(const Timing& timing) { timing_ = timing; }
  // This process did not run for that long, so the silence says nothing about the others.
  void DiscountPause(Duration pause);
  void Step(Message message);
  // Acts on timeouts, and batches all that the turn brought into as few messages as it can.
  void Tick();
  [[nodiscard]] Instant NextDeadline() const;
  // With `record_commit`, there is a write even if only committed() is new.
  Ready TakeReady(bool record_commit = false);
  // The write from TakeReady has been synced.
  void FinishWrite();
  void AppliedTo(LogIndex index) { applied_ = index; }

  // For the leader, while accepting().
  void Propose(EntryKind kind, Origin origin, SharedBytes data);
  // Asks for the index that a read beginning now must wait for. The request may be lost. Ids must
  // not fall, and an answer will do for all lower ones too.
  void ReadIndex(std::uint64_t id);
  // For the leader. It takes no proposals until the voter has taken over, or has failed to in time.
  void TransferLeadership(MemberId transferee);
  // There is evidence that the leader has died. Those who still hear it will refuse the pre-vote.
  void SuspectLeader();
  // That voter may have restarted without what it had synced, so a follower stops counting it.
  void ForgetAcknowledgements(MemberId voter);
  // Not in the thesis, where a member that has lost data must rejoin under a new id (3.8). Here it
  // keeps its id. After Abstain it neither votes nor campaigns. ResumeVoting gives the latest term
  // and last entry that it can have had, and from then on it votes as if it still held that entry.
  void Abstain();
  void ResumeVoting(Term latest, EntryId end);

  // A snapshot is on disk, begun while hard_state_synced() in the term that it was sent in. True if
  // it takes the log's place, and so must take the state's; false if the log already leads there.
  bool InstallSnapshot(LogBase base);
  // For the leader: a snapshot at `index` is on its way, so the entries after it are kept.
  void ExpectSnapshot(MemberId follower, LogIndex index);
  void EndSnapshot(MemberId follower);
  // Frees applied entries. Those that a follower needs stay, up to `most` bytes; `least` always do.
  void CompactLog(std::size_t least, std::size_t most);

  [[nodiscard]] MemberId self() const { return self_; }
  [[nodiscard]] std::uint64_t incarnation() const { return incarnation_; }
  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] const Timing& timing() const { return timing_; }
  [[nodiscard]] const HardState& hard_state() const { return hard_state_; }
  [[nodiscard]] Term term() const { return hard_state_.term; }
  [[nodiscard]] MemberId leader() const;
  [[nodiscard]] const Leader* leading() const { return std::get_if<Leader>(&role_); }
  // It leads, is not transferring the leadership, and has room.
  [[nodiscard]] bool accepting() const;
  // It is accepting, and both an entry of its term and the last membership change are committed.
  [[nodiscard]] bool may_change_membership() const;
  [[nodiscard]] const RaftLog& log() const { return log_; }
  // The latest, which may not be committed.
  [[nodiscard]] const Membership& membership() const { return log_.membership(); }
  [[nodiscard]] const Membership& applied_membership() const { return log_.MembershipAt(applied_); }
  [[nodiscard]] LogIndex committed() const { return committed_; }
  [[nodiscard]] LogIndex applied() const { return applied_; }
  [[nodiscard]] bool hard_state_synced() const { return synced_hard_state_ == hard_state_; }
  [[nodiscard]] bool has_lost_entries() const { return hard_state_.lost_through > log_.last_id(); }
  [[nodiscard]] bool abstaining() const { return hard_state_.lost_through == kUnknownEnd; }
  // The term on its disk, and up to where the disk is known to hold the log of that term's leader.
  [[nodiscard]] std::pair<Term, LogIndex> SyncedInTerm() const;
  [[nodiscard]] LogIndex synced() const { return synced_; }
  // The replicated clock: exact on the leader, an estimate elsewhere.
  [[nodiscard]] ClusterTime clock() const;
  // The entries that it has committed, and the reads that it has confirmed, by its own count while
  // it followed.
  [[nodiscard]] std::uint64_t early_commits() const { return early_commits_; }
  [[nodiscard]] std::uint64_t quorum_reads() const { return quorum_reads_; }

 private:
  friend class RaftInspector;

  // HardState::lost_through while it abstains. No log is as up to date, so it grants no vote.
  static constexpr EntryId kUnknownEnd{Term(INT64_MAX), LogIndex(0)};

  template <typename Body>
  void Send(MemberId to, Body body) {
    outbox_.push_back({to, term(), std::move(body)});
  }
  void BecomeFollower(Term term, MemberId leader);

  // pre_vote.cc
  void StartPreVote();
  void OnPreVote(MemberId from, Term asked, EntryId end);
  [[nodiscard]] bool HearsLeader() const;

  // election.cc
  void On(MemberId from, Term asked, const RequestVote& request);
  void On(MemberId from, Term replied, const RequestVoteResponse& response);
  void On(MemberId from, const StepDown& step_down);
  void StartElection();
  void BecomeCandidate(bool pre_vote);
  void CampaignWithBetterLog();
  void TickCandidate(Candidate& candidate);
  [[nodiscard]] bool IsUpToDate(EntryId end) const;
  [[nodiscard]] bool MayCampaign() const;
  [[nodiscard]] Instant CampaignTime(const Follower& follower) const;

  // follower.cc
  Follower& Follow(MemberId leader);
  void On(MemberId from, AppendEntries& append);
  void On(MemberId from, const Heartbeat& heartbeat);
  void LearnCommitted(const Follower& follower, LogIndex committed);
  void TickFollower(Follower& follower);

  // leader.cc
  void BecomeLeader();
  void TrackMembers(Leader& leader);
  [[nodiscard]] bool MembershipSettled(const Leader& leader) const;
  void SendHeartbeats(Leader& leader);
  void StepDownNow();
  void TickLeader(Leader& leader);

  // log_replication.cc
  void On(MemberId from, const AppendResponse& response);
  void On(MemberId from, const AppendReject& reject);
  [[nodiscard]] Instant NextAppend(const Progress& progress) const;
  void Replicate(MemberId id, Progress& progress);

  // commit_rule.cc
  void AdvanceCommitIndex(Leader& leader);

  // early_commit.cc
  [[nodiscard]] bool FollowersMayCount() const;
  [[nodiscard]] bool WantsEarlyCommits() const;
  void AnnounceSynced(Leader& leader);
  void On(MemberId from, const LeaderSynced& notice);
  void ShareAcknowledgement(const Follower& follower, const AppendResponse& response);
  void OnSharedAcknowledgement(MemberId from, const AppendResponse& response);
  void CommitEarly(Follower& follower);
  [[nodiscard]] LogIndex MostCommittedAnywhere(const Leader& leader) const;
  [[nodiscard]] LogIndex MostCommittedBefore(const Leader& leader, const PendingRead& read) const;

  // quorum_read.cc
  [[nodiscard]] bool IsMajority(MemberId one, MemberId other) const;
  bool StartQuorumRead(Follower& follower, std::uint64_t id);
  void On(MemberId from, const QuorumReadRequest& request);
  void On(MemberId from, const QuorumReadResponse& response);
  void FinishQuorumReads(Follower& follower);

  // read_index.cc
  void On(MemberId from, const ReadIndexRequest& request);
  void On(MemberId from, const ReadIndexResponse& response);
  [[nodiscard]] Instant NextRound(const Leader& leader) const;
  bool SendReadHeartbeatsToQuorum(Leader& leader);
  void AnswerReads(Leader& leader);

  // leadership_transfer.cc
  void On(MemberId from, const TimeoutNow& timeout_now);
  void SendTimeoutNow(Leader& leader);

  // replicated_clock.cc
  void StopClockIfStalled(Leader& leader, Instant before);

  MemberId self_;
  std::uint64_t incarnation_;
  Random random_;
  Instant now_;
  Timing timing_;
  std::variant<Follower, Candidate, Leader> role_;
  Duration jitter_{};  // Added to the wait before a campaign, to break ties.
  int failed_elections_ = 0;

  HardState hard_state_;
  RaftLog log_;
  LogIndex committed_;
  LogIndex applied_;
  LogIndex needed_after_;  // Some follower may still need the entries after this.
  ClusterTime heard_clock_;
  Instant heard_clock_at_;

  // synced_ <= written_ <= log_.last_index(), where written_ includes the write under way.
  HardState synced_hard_state_;
  LogIndex synced_;
  LogIndex written_;
  std::optional<HardState> writing_;
  // The latest term in which this run followed, and the most that it synced of that leader's log.
  std::pair<Term, LogIndex> acknowledged_;

  std::uint64_t early_commits_ = 0;
  std::uint64_t quorum_reads_ = 0;

  std::vector<Message> outbox_;
  std::vector<ReadIndexResponse> read_indexes_;
};
}  // namespace holdfast::raft
