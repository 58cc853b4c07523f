// Pre-vote (thesis, 9.6): before a candidate raises its term, it asks whether it would win. So a
// member that was cut off cannot depose a leader that the others still hear. Nothing here changes a
// term or a vote. The answers are counted with real ones, in election.cc.
#include "core/raft/raft.h"

namespace holdfast::raft {
void Raft::StartPreVote() { BecomeCandidate(/*pre_vote=*/true); }

// While it does, it refuses pre-votes. Unlike thesis 4.2.3, a real vote in a higher term is not
// refused: its candidate has won a pre-vote, or the leader is transferring the leadership to it.
//
// The wait is a little short of the timeout, as the candidate's timer and ours began at different
// moments.
bool Raft::HearsLeader() const {
  const auto* follower = std::get_if<Follower>(&role_);
  if (follower == nullptr) return leading() != nullptr;
  return follower->leader != kNoMember && now_ - follower->heard < timing_.election * 3 / 4;
}

void Raft::OnPreVote(MemberId from, Term asked, EntryId end) {
  const bool open = asked >= term() && !HearsLeader();
  const bool granted = open && IsUpToDate(end) && asked > term();
  outbox_.push_back({from, granted ? asked : term(), RequestVoteResponse{true, granted}});
  // Two that try at once would split the vote, so the higher id holds back, once.
  auto* rival = std::get_if<Candidate>(&role_);
  if (granted && rival != nullptr && rival->pre_vote && from < self_ &&
      rival->hold_until == Instant()) {
    rival->hold_until = now_ + timing_.heartbeat + 2 * timing_.round_trip;
  }
  if (open && !IsUpToDate(end)) CampaignWithBetterLog();
}
}  // namespace holdfast::raft
