// The follower's side of log replication (thesis, 3.5).
#include <algorithm>

#include "core/base/check.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
Follower& Raft::Follow(MemberId leader) {
  HOLDFAST_CHECK(leading() == nullptr);  // A term has one leader.
  if (!std::holds_alternative<Follower>(role_)) BecomeFollower(term(), leader);
  auto& follower = std::get<Follower>(role_);
  follower.leader = leader;
  follower.heard = now_;
  follower.leader_suspected = false;
  failed_elections_ = 0;
  return follower;
}

void Raft::On(MemberId from, AppendEntries& append) {
  Follower& follower = Follow(from);
  // The consistency check. What is committed here is in every later leader's log, so it passes.
  if (append.previous.index > committed_ && !log_.Holds(append.previous)) {
    const LogIndex hint = log_.LastWithin(append.previous.term, append.previous.index);
    Send(from, AppendReject{append.previous.index, log_.IdAt(hint)});
    return;
  }
  const LogIndex end = append.previous.index + append.entries.size();
  for (LogEntry& entry : append.entries) {
    if (entry.index <= committed_ || log_.Holds({entry.term, entry.index})) continue;
    if (entry.index <= log_.last_index()) {
      // An entry that conflicts with the leader's goes, with all that follow it (thesis, 3.5).
      log_.DropAfter(entry.index - 1);
      written_ = std::min(written_, log_.last_index());
      synced_ = std::min(synced_, log_.last_index());
    }
    log_.Append(std::move(entry));
  }
  follower.match_index = std::max(follower.match_index, end);
  LearnCommitted(follower, append.committed);
}

// It commits no further than its log is known to match the leader's (thesis, figure 3.1).
void Raft::LearnCommitted(const Follower& follower, LogIndex committed) {
  committed_ = std::max(committed_, std::min(committed, follower.match_index));
}

void Raft::On(MemberId from, const Heartbeat& heartbeat) {
  Follower& follower = Follow(from);
  LearnCommitted(follower, heartbeat.committed);
  follower.ack_due = true;
  if (heartbeat.round < follower.round) return;
  follower.round = heartbeat.round;
  needed_after_ = heartbeat.needed_after;
  heard_clock_ = heartbeat.clock;
  heard_clock_at_ = now_;
}

void Raft::TickFollower(Follower& follower) {
  // A vote or an acknowledgement leaves only once it is on disk (thesis, 3.8).
  if (follower.vote_due && hard_state_synced()) {
    follower.vote_due = false;
    Send(hard_state_.vote, RequestVoteResponse{false, true});
  }
  // Within a term it never reports less than it has counted, which MostCommittedBefore relies on.
  acknowledged_ = std::max(acknowledged_, {term(), SyncedInTerm().second});
  const LogIndex synced = acknowledged_.second;
  if (follower.leader != kNoMember && (follower.ack_due || synced > follower.acked)) {
    const AppendResponse response{incarnation_, synced, follower.round};
    Send(follower.leader, response);
    if (synced > follower.acked) ShareAcknowledgement(follower, response);
    follower.ack_due = false;
    follower.acked = synced;
  }
  CommitEarly(follower);
  FinishQuorumReads(follower);
  if (now_ < CampaignTime(follower)) return;
  if (MayCampaign()) {
    StartPreVote();
  } else {
    follower.leader = kNoMember;
  }
}
}  // namespace holdfast::raft
