// ReadIndex (thesis, 6.4): a read is linearizable if it waits for the leader's commit index, and
// the leader has shown since the read began that it still leads. It shows that by a numbered round
// of heartbeats that a majority answers. No clock is involved. Where followers commit early, the
// leader first waits until it has committed all that they can have.
//
// The wait until that index is applied is in core/replication/read_index_batcher.cc.
#include <algorithm>

#include "core/raft/quorum.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
namespace {
// Reads that arrive during a round wait for it to end, or for this long, and share the next one.
constexpr Duration kRoundSpacing = 2ms;
}  // namespace

void Raft::ReadIndex(std::uint64_t id) {
  if (leading() != nullptr) {
    On(self_, ReadIndexRequest{id});
  } else if (leader() != kNoMember && !StartQuorumRead(std::get<Follower>(role_), id)) {
    Send(leader(), ReadIndexRequest{id});
  }
}

void Raft::On(MemberId /*from*/, const ReadIndexResponse& response) {
  read_indexes_.push_back(response);
}

void Raft::On(MemberId from, const ReadIndexRequest& request) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || leader->reads.size() >= kMaxPendingReads) return;
  // A round that has left may have been answered before the read began, and proves nothing.
  leader->reads.push_back({from, request.id, leader->round + 1, MostCommittedAnywhere(*leader)});
}

Instant Raft::NextRound(const Leader& leader) const {
  if (leader.reads.empty()) return leader.next_heartbeat;
  if (leader.reads.front().round > leader.round) return now_;
  const bool more = leader.reads.back().round > leader.round || leader.last_round_partial;
  return more ? std::min(leader.next_heartbeat, leader.last_round + kRoundSpacing)
              : leader.next_heartbeat;
}

// While reads are confirmed promptly, those who were first to confirm the last round will do.
bool Raft::SendReadHeartbeatsToQuorum(Leader& leader) {
  const Membership& membership = log_.membership();
  if (now_ >= leader.next_heartbeat || leader.reads.front().round <= leader.round ||
      !membership.IsVoter(self_))
    return false;
  std::vector<std::pair<Instant, MemberId>> prompt;
  for (const auto& [id, progress] : leader.followers) {
    if (progress.round == leader.round && membership.IsVoter(id))
      prompt.emplace_back(progress.heard, id);
  }
  if (prompt.size() + 1 < membership.quorum()) return false;
  std::ranges::sort(prompt);
  prompt.resize(membership.quorum() - 1);
  ++leader.round;
  leader.last_round = now_;
  leader.last_round_partial = true;
  for (const auto& [heard, id] : prompt)
    Send(id, Heartbeat{committed_, needed_after_, clock(), leader.round});
  return true;
}

void Raft::AnswerReads(Leader& leader) {
  // Until an entry of its own term commits, it does not know all that is committed.
  if (leader.reads.empty() || committed_ < leader.term_start_index) return;
  const std::uint64_t confirmed =
      MajorityReached(membership(), leader, self_, leader.round, &Progress::round);
  for (; !leader.reads.empty() && leader.reads.front().round <= confirmed;
       leader.reads.pop_front()) {
    const PendingRead& read = leader.reads.front();
    if (committed_ < read.index && committed_ < MostCommittedBefore(leader, read)) return;
    if (read.asker == self_) {
      read_indexes_.push_back({read.id, committed_});
    } else {
      Send(read.asker, ReadIndexResponse{read.id, committed_});
      if (const auto asker = leader.followers.find(read.asker); asker != leader.followers.end())
        asker->second.awaited_commit = std::max(asker->second.awaited_commit, committed_);
    }
  }
}
}  // namespace holdfast::raft
