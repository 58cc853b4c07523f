// Becoming leader, taking proposals, sending heartbeats and stepping down.
#include <algorithm>

#include "core/base/check.h"
#include "core/raft/quorum.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
void Raft::BecomeLeader() {
  failed_elections_ = 0;
  Leader& leader = role_.emplace<Leader>();
  leader.term_start_index = log_.last_index() + 1;
  leader.clock_base = log_.ClockAt(log_.last_index());
  leader.active_since = leader.next_heartbeat = now_;
  TrackMembers(leader);
  // Most followers have the log that was voted for, so the first entry need not wait for a probe.
  for (auto& [id, progress] : leader.followers) progress.probing = false;
  // Until an entry of its own term commits, it cannot know what is committed (thesis, 6.4).
  Propose(EntryKind::kNoOp, {}, {});
}

void Raft::TrackMembers(Leader& leader) {
  const Membership& membership = log_.membership();
  for (const MemberInfo& member : membership.members) {
    if (member.id == self_ || leader.followers.contains(member.id)) continue;
    Progress& progress = leader.followers[member.id];
    progress.next = log_.last_index() + 1;
    progress.sent_after = log_.last_index();
    progress.heard = now_;
  }
  for (auto& [id, progress] : leader.followers) {
    if (membership.Find(id) != nullptr) continue;
    progress.forget_at = std::min(progress.forget_at, now_ + 5 * timing_.election);
  }
}

bool Raft::accepting() const {
  return leading() != nullptr && leading()->transferee == kNoMember &&
         log_.BytesBetween(std::min(committed_, synced_), log_.last_index()) < kMaxBacklogBytes;
}

// One server at a time (thesis, 4.1). The wait for an entry of its own term is Ongaro's correction
// of 2015 to that section: two leaders' uncommitted changes could otherwise have disjoint
// majorities.
bool Raft::may_change_membership() const { return accepting() && MembershipSettled(*leading()); }

bool Raft::MembershipSettled(const Leader& leader) const {
  return committed_ >= std::max(leader.term_start_index, log_.membership_index());
}

void Raft::Propose(EntryKind kind, Origin origin, SharedBytes data) {
  HOLDFAST_CHECK(leading() != nullptr);
  HOLDFAST_CHECK(kind != EntryKind::kMembership || may_change_membership());
  log_.Append({term(), log_.last_index() + 1, kind, clock(), origin, std::move(data)});
  auto& leader = std::get<Leader>(role_);
  if (kind == EntryKind::kMembership) TrackMembers(leader);
  if (origin.incarnation == incarnation_) return;
  for (auto& [id, progress] : leader.followers) {
    if (progress.incarnation == origin.incarnation) progress.awaited_commit = log_.last_index();
  }
}

void Raft::SendHeartbeats(Leader& leader) {
  ++leader.round;
  leader.last_round = now_;
  leader.last_round_partial = false;
  leader.next_heartbeat = now_ + timing_.heartbeat;
  std::erase_if(leader.followers, [&](const auto& item) { return item.second.forget_at <= now_; });
  needed_after_ = log_.last_index();
  for (const auto& [id, progress] : leader.followers) {
    const LogIndex has = progress.probing ? progress.next - 1 : progress.match;
    // One that is already beyond the log's reach will get a snapshot, and holds nothing back.
    if (progress.next > log_.base()) needed_after_ = std::min(needed_after_, has);
  }
  for (const auto& [id, progress] : leader.followers) {
    Send(id, Heartbeat{committed_, needed_after_, clock(), leader.round});
  }
}

void Raft::StepDownNow() {
  for (const auto& [id, progress] : std::get<Leader>(role_).followers) Send(id, StepDown{});
  BecomeFollower(term(), kNoMember);
}

void Raft::TickLeader(Leader& leader) {
  const LogIndex before = committed_;
  AdvanceCommitIndex(leader);
  // During a transfer, proposals wait outside the log.
  if (committed_ == log_.last_index() && leader.transferee == kNoMember) {
    leader.uncommitted_since = kNever;
  } else if (committed_ > before || leader.uncommitted_since == kNever) {
    leader.uncommitted_since = now_;
  }
  AnswerReads(leader);
  if (now_ >= NextRound(leader)) {
    if (!SendReadHeartbeatsToQuorum(leader)) SendHeartbeats(leader);
    AnswerReads(leader);  // A lone voter is its own majority.
  }
  for (auto& [id, progress] : leader.followers) {
    if (committed_ > before) progress.outside_last_quorum = progress.match < committed_;
    Replicate(id, progress);
  }
  AnnounceSynced(leader);
  SendTimeoutNow(leader);
  // CheckQuorum (thesis, 6.2). It waits until the others can have elected somebody, or a stall that
  // ends just after the timeout would cost an election that nobody needed.
  const bool cut_off = now_ - MajorityReached(membership(), leader, self_, now_, &Progress::heard) >
                       timing_.election + 3 * timing_.round_trip;
  // A leader that removes itself leads until that change is committed (thesis, 4.2.2).
  const bool removed = !membership().IsVoter(self_) && committed_ >= log_.membership_index();
  if (cut_off || removed) StepDownNow();
}
}  // namespace holdfast::raft
