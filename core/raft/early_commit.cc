// Early commit, which is not in the thesis: a follower that knows of a majority commits without
// waiting for the leader to say so. It may do that only as far as the leader has announced, so the
// leader always knows what a read can have missed. docs/internals/round-trips.md has the argument.
#include <algorithm>

#include "core/base/feature_level.h"
#include "core/raft/quorum.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
bool Raft::FollowersMayCount() const {
  return log_.MembershipAt(committed_).feature_level >= kEarlyCommitLevel;
}

// Members need not agree on this. It decides only which messages are sent.
bool Raft::WantsEarlyCommits() const {
  return timing_.commit_round_trip >= kFarRoundTrip && FollowersMayCount();
}

void Raft::AnnounceSynced(Leader& leader) {
  // So all that it announces is of this term, and has one membership, which is committed.
  if (!WantsEarlyCommits() || !MembershipSettled(leader)) return;
  for (auto& [id, progress] : leader.followers) {
    const LogIndex synced = std::min(synced_, progress.next - 1);
    if (progress.probing || synced <= std::max(progress.told_synced, committed_)) continue;
    progress.told_synced = synced;
    leader.announced = std::max(leader.announced, synced);
    Send(id, LeaderSynced{incarnation_, committed_, synced});
  }
}

void Raft::On(MemberId from, const LeaderSynced& notice) {
  Follower& follower = Follow(from);
  LearnCommitted(follower, notice.committed);
  // It does not hold for entries that arrive later: by then the leader may have restarted from an
  // old copy of its disk, and have been told where this log ends.
  follower.announced = std::max(follower.announced, std::min(notice.synced, follower.match_index));
  follower.synced[from] = follower.announced;
}

void Raft::ShareAcknowledgement(const Follower& follower, const AppendResponse& response) {
  if (!WantsEarlyCommits() || !membership().IsVoter(self_)) return;
  const bool two_suffice = membership().quorum() <= 2;  // A voter then needs only the leader.
  for (const MemberInfo& member : membership().members) {
    if (member.id != self_ && member.id != follower.leader && (member.learner || !two_suffice))
      Send(member.id, response);
  }
}

void Raft::OnSharedAcknowledgement(MemberId from, const AppendResponse& response) {
  auto* follower = std::get_if<Follower>(&role_);
  if (follower == nullptr || !membership().IsVoter(from)) return;
  follower->synced[from] = std::max(follower->synced[from], response.synced);
}

void Raft::ForgetAcknowledgements(MemberId voter) {
  auto* follower = std::get_if<Follower>(&role_);
  if (follower != nullptr) follower->synced.erase(voter);
}

void Raft::CommitEarly(Follower& follower) {
  const LogIndex allowed = std::min(follower.announced, follower.match_index);
  if (allowed <= committed_) return;
  const LogIndex held = std::min(
      allowed,
      MajorityReached(log_.MembershipAt(allowed), follower.synced, self_, acknowledged_.second));
  if (held <= committed_) return;
  early_commits_ += held - committed_;
  committed_ = held;
}

// In this term and so far. The leader's own commit index is not enough for a read.
LogIndex Raft::MostCommittedAnywhere(const Leader& leader) const {
  return std::max(committed_, leader.announced);
}

// A tighter bound, so that reads go on while the followers' disks are slow or full. A voter that
// has answered the read's round had synced no more before the read than it has reported since.
LogIndex Raft::MostCommittedBefore(const Leader& leader, const PendingRead& read) const {
  return MajorityReached(log_.MembershipAt(committed_), [&](MemberId id) {
    const auto found = leader.followers.find(id);
    if (found == leader.followers.end()) return read.index;
    if (found->second.round < read.round) return found->second.most_sent;
    return std::max(found->second.match, found->second.earlier_runs_end);
  });
}
}  // namespace holdfast::raft
