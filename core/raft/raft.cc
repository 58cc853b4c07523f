// What every role shares: terms, the disk and the log's memory.
#include "core/raft/raft.h"

#include <algorithm>

#include "core/base/check.h"

namespace holdfast::raft {
Raft::Raft(MemberId self, std::uint64_t incarnation, Recovered recovered, Instant now)
    : self_(self),
      incarnation_(incarnation),
      random_(incarnation),
      now_(now),
      hard_state_(recovered.hard_state),
      log_(std::move(recovered.base)),
      heard_clock_at_(now),
      synced_hard_state_(hard_state_) {
  for (LogEntry& entry : recovered.entries) log_.Append(std::move(entry));
  committed_ = std::clamp(recovered.committed, log_.base(), log_.last_index());
  applied_ = log_.base();
  synced_ = written_ = log_.last_index();
  BecomeFollower(term(), kNoMember);
  SuspectLeader();
}

void Raft::BecomeFollower(Term new_term, MemberId leader) {
  if (new_term > term()) {
    hard_state_.term = new_term;
    hard_state_.vote = kNoMember;
  }
  Follower& follower = role_.emplace<Follower>();
  follower.leader = leader;
  follower.heard = now_;
  jitter_ = random_.Between(0ms, timing_.heartbeat / 8);
}

std::pair<Term, LogIndex> Raft::SyncedInTerm() const {
  const auto* follower = std::get_if<Follower>(&role_);
  const LogIndex match_index = leading() != nullptr  ? log_.last_index()
                               : follower != nullptr ? follower->match_index
                                                     : LogIndex();
  return {synced_hard_state_.term,
          hard_state_synced() ? std::min(match_index, synced_) : LogIndex()};
}

void Raft::SetTime(Instant now) {
  const Instant before = std::exchange(now_, now);
  if (auto* leader = std::get_if<Leader>(&role_)) StopClockIfStalled(*leader, before);
}

void Raft::DiscountPause(Duration pause) {
  if (auto* follower = std::get_if<Follower>(&role_)) {
    follower->heard = std::min(follower->heard + pause, now_);
  } else if (auto* leader = std::get_if<Leader>(&role_)) {
    for (auto& [id, progress] : leader->followers) {
      progress.heard = std::min(progress.heard + pause, now_);
    }
    // Nobody could renew a lease meanwhile. The election timeout is no measure of what may count
    // against one, as it grows after pauses.
    if (pause <= std::min(kCommitAllowance, timing_.election)) return;
    const ClusterTime resumed = std::max(clock() - pause, log_.ClockAt(log_.last_index()));
    if (pause > timing_.election) leader->active_since = now_;
    leader->clock_base = resumed - (now_ - leader->active_since);
  }
}

// A higher term makes any member a follower, and a message of a lower one is ignored (thesis, 3.3).
// A pre-vote's term is not yet real, so votes see to that themselves.
void Raft::Step(Message message) {
  std::visit(
      [&]<typename Body>(Body& body) {
        if constexpr (std::is_same_v<Body, RequestVote> ||
                      std::is_same_v<Body, RequestVoteResponse>) {
          On(message.peer, message.term, body);
        } else if (message.term >= term()) {
          if (message.term > term()) BecomeFollower(message.term, kNoMember);
          On(message.peer, body);
        } else if constexpr (std::is_same_v<Body, Heartbeat>) {
          Send(message.peer, AppendResponse{});  // Its term tells a deposed leader to step down.
        }
      },
      message.body);
}

void Raft::Tick() {
  // In this order a lone voter goes from follower to leader without waiting for another turn.
  if (auto* follower = std::get_if<Follower>(&role_)) TickFollower(*follower);
  if (auto* candidate = std::get_if<Candidate>(&role_)) TickCandidate(*candidate);
  if (auto* leader = std::get_if<Leader>(&role_)) TickLeader(*leader);
}

Instant Raft::NextDeadline() const {
  if (const auto* follower = std::get_if<Follower>(&role_)) {
    return MayCampaign() ? CampaignTime(*follower) : kNever;
  }
  if (const auto* candidate = std::get_if<Candidate>(&role_)) {
    return std::min(candidate->deadline, candidate->next_ask);
  }
  Instant due = NextRound(*leading());
  for (const auto& [id, progress] : leading()->followers) due = std::min(due, progress.held_until);
  return due;
}

Ready Raft::TakeReady(bool record_commit) {
  Ready ready{std::nullopt, std::exchange(outbox_, {}), std::exchange(read_indexes_, {})};
  const bool unchanged = hard_state_synced() && written_ == log_.last_index();
  if (writing_ || (unchanged && !record_commit)) return ready;
  writing_ = hard_state_;
  ready.write = {hard_state_, log_.IdAt(written_), log_.last_index(), committed_, unchanged};
  written_ = log_.last_index();
  return ready;
}

void Raft::FinishWrite() {
  HOLDFAST_CHECK(writing_.has_value());
  synced_hard_state_ = *writing_;
  writing_.reset();
  synced_ = written_;
}

// Thesis 5.1: the log is discarded unless it holds the snapshot's last entry.
bool Raft::InstallSnapshot(LogBase base) {
  const LogIndex index = base.last_included.index;
  const bool replace = index > committed_ && !log_.Holds(base.last_included);
  if (replace) {
    // A leader's log holds all that is committed, so this member cannot be a current one.
    if (leading() != nullptr) BecomeFollower(term(), kNoMember);
    log_.Reset(std::move(base));
    synced_ = written_ = index;
    if (auto* follower = std::get_if<Follower>(&role_)) follower->match_index = LogIndex();
  }
  committed_ = std::max(committed_, index);
  return replace;
}

void Raft::CompactLog(std::size_t least, std::size_t most) {
  const LogIndex limit = std::min(applied_, synced_);
  if (limit <= log_.base() || log_.BytesBetween(log_.base(), limit) <= least + least / 4) return;
  log_.DropThrough(std::clamp(needed_after_, log_.StartOfTail(limit, std::max(least, most)),
                              log_.StartOfTail(limit, least)));
}

MemberId Raft::leader() const {
  if (const auto* follower = std::get_if<Follower>(&role_)) return follower->leader;
  return leading() != nullptr ? self_ : kNoMember;
}

}  // namespace holdfast::raft
