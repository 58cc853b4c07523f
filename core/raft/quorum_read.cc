// A follower's read in one round trip. As in thesis 6.4, it needs an index from the leader, and a
// majority that was still in the leader's term after the read began. But the follower asks for both
// at once, and counts the majority itself. docs/internals/round-trips.md has the argument.
#include <algorithm>

#include "core/raft/quorum.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
bool Raft::IsMajority(MemberId one, MemberId other) const {
  const Membership& voters = membership();
  return voters.quorum() <= 2 && voters.IsVoter(one) && voters.IsVoter(other);
}

// False if the leader had better confirm the read.
bool Raft::StartQuorumRead(Follower& follower, std::uint64_t id) {
  const bool two_suffice = IsMajority(self_, follower.leader);
  if (!(two_suffice ? FollowersMayCount() : WantsEarlyCommits())) return false;
  follower.last_read_id = id;
  Send(follower.leader, QuorumReadRequest{id});
  if (two_suffice) return true;
  for (const MemberInfo& member : membership().members) {
    if (!member.learner && member.id != self_ && member.id != follower.leader)
      Send(member.id, QuorumReadRequest{id});
  }
  return true;
}

void Raft::On(MemberId from, const QuorumReadRequest& request) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr) return Send(from, QuorumReadResponse{request.id, {}, {}});
  const LogIndex index = MostCommittedAnywhere(*leader);
  const bool knows_index = committed_ >= leader->term_start_index;
  // Where the asker may have to wait for a disk or another voter, a round of heartbeats may be
  // quicker. It takes whichever answer is complete first.
  if (!knows_index || index > committed_ || !IsMajority(self_, from))
    On(from, ReadIndexRequest{request.id});
  if (!knows_index) return;
  Send(from, QuorumReadResponse{request.id, index, committed_});
  if (const auto asker = leader->followers.find(from); asker != leader->followers.end())
    asker->second.awaited_commit = std::max(asker->second.awaited_commit, index);
}

void Raft::On(MemberId from, const QuorumReadResponse& response) {
  auto* follower = std::get_if<Follower>(&role_);
  // A higher id is an earlier run's, and must not confirm the reads that are yet to come.
  if (follower == nullptr || response.id > follower->last_read_id) return;
  follower->answered[from] = std::max(follower->answered[from], response.id);
  if (response.index == LogIndex() || follower->reads.size() >= kMaxPendingReads) return;
  LearnCommitted(*follower, response.committed);
  follower->reads.push_back({response.id, response.index});
}

// Until the index is committed here, this member may not know who the voters are. And if it never
// is, the read is still unanswered, and so is asked of the next leader.
void Raft::FinishQuorumReads(Follower& follower) {
  if (follower.reads.empty()) return;
  const std::uint64_t confirmed =
      MajorityReached(membership(), follower.answered, self_, follower.last_read_id);
  for (; !follower.reads.empty(); follower.reads.pop_front()) {
    const ReadIndexResponse& read = follower.reads.front();
    if (read.id > confirmed || read.index > committed_) return;
    read_indexes_.push_back(read);
    ++quorum_reads_;
  }
}
}  // namespace holdfast::raft
