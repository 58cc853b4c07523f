// Voting and campaigning.
#include <algorithm>

#include "core/raft/raft.h"

namespace holdfast::raft {
bool Raft::MayCampaign() const {
  if (owes_entries()) return false;
  if (log_.membership().IsVoter(self_)) return true;
  // Until its removal commits, its log may be the only one that can win (dissertation, 4.2.2).
  return log_.membership_index() > committed_ && log_.MembershipAt(committed_).IsVoter(self_);
}

// A little short of the timeout, as the candidate's timer and ours began at different moments.
bool Raft::HearsLeader() const {
  const auto* follower = std::get_if<Follower>(&role_);
  if (follower == nullptr) return leading() != nullptr;
  return follower->leader != kNoMember && now_ - follower->heard < timing_.election * 3 / 4;
}

Instant Raft::CampaignTime(const Follower& follower) const {
  if (log_.membership().voters() == 1 && follower.orphaned) return follower.heard;
  const Duration patience = follower.orphaned ? Duration() : timing_.election;
  return follower.heard + patience + timing_.campaign_delay + jitter_;
}

void Raft::SuspectLeader() {
  auto* follower = std::get_if<Follower>(&role_);
  if (follower == nullptr || follower->orphaned) return;
  follower->leader = kNoMember;
  follower->orphaned = true;
  follower->heard = now_;
}

void Raft::On(MemberId from, const Resignation& /*resignation*/) {
  if (from == leader()) SuspectLeader();
}

void Raft::On(MemberId /*from*/, const TimeoutNow& /*invitation*/) {
  if (leading() == nullptr && MayCampaign()) Campaign(/*pre_vote=*/false);
}

void Raft::On(MemberId from, Term asked, const RequestVote& request) {
  if (from == leader() && asked > term()) SuspectLeader();  // It has restarted or stepped down.
  // A candidate that is past its trial will depose the leader whatever is answered, so it had
  // better win at once.
  if (!request.pre_vote && asked > term()) BecomeFollower(asked, kNoMember);
  const bool open = asked >= term() && !HearsLeader();
  const bool up_to_date = request.end >= std::max(log_.end(), hard_state_.owed);
  auto* follower = std::get_if<Follower>(&role_);
  const bool free = hard_state_.vote == kNoMember || hard_state_.vote == from;
  if (request.pre_vote) {
    const bool granted = open && up_to_date && asked > term();
    outbox_.push_back({from, granted ? asked : term(), RequestVoteResponse{true, granted}});
    // Two that try at once would split the vote, so the higher id holds back, once.
    auto* rival = std::get_if<Candidate>(&role_);
    if (granted && rival != nullptr && rival->pre_vote && from < self_ &&
        rival->hold_until == Instant()) {
      rival->hold_until = now_ + timing_.heartbeat + 2 * timing_.round_trip;
    }
  } else if (open && up_to_date && free && follower != nullptr) {
    hard_state_.vote = from;
    follower->vote_due = true;
    follower->orphaned = false;
    follower->heard = now_;
  } else {
    Send(from, RequestVoteResponse{false, false});
  }
  // We both miss the leader, and our log is the better one.
  if (open && !up_to_date && follower != nullptr && (request.pre_vote || free)) {
    if (timing_.reluctant || !MayCampaign()) return SuspectLeader();
    Campaign(/*pre_vote=*/true);
  }
}

void Raft::On(MemberId from, Term replied, const RequestVoteResponse& reply) {
  if (!reply.granted) {
    if (replied <= term()) return;
    BecomeFollower(replied, kNoMember);
    if (reply.pre_vote) SuspectLeader();  // Try again soon, now with a term that can win.
    return;
  }
  auto* candidate = std::get_if<Candidate>(&role_);
  if (candidate == nullptr || candidate->pre_vote != reply.pre_vote) return;
  if (replied == (reply.pre_vote ? term() + 1 : term())) candidate->votes.insert(from);
}

void Raft::Campaign(bool pre_vote) {
  if (!pre_vote) {
    ++hard_state_.term;
    hard_state_.vote = self_;
  }
  Candidate& candidate = role_.emplace<Candidate>();
  candidate.pre_vote = pre_vote;
  candidate.next_ask = now_;
  // Each failure doubles the time allowed, in case links or disks are slower than was measured.
  const Duration allowed = timing_.election * (1 << std::min(failed_elections_, 5));
  candidate.deadline = now_ + (pre_vote ? 2 * allowed : random_.Between(allowed / 2, allowed));
}

void Raft::FlushCandidate(Candidate& candidate) {
  if (now_ >= candidate.deadline || !MayCampaign()) {
    if (!candidate.pre_vote) ++failed_elections_;
    BecomeFollower(term(), kNoMember);
    SuspectLeader();
    return;
  }
  // Requests go out while its own vote is being synced, but that vote counts only afterwards.
  if (candidate.pre_vote || hard_state_synced()) candidate.votes.insert(self_);
  const Membership& membership = log_.membership();
  const auto votes = static_cast<std::size_t>(
      std::ranges::count_if(candidate.votes, [&](MemberId id) { return membership.IsVoter(id); }));
  if (votes >= membership.quorum() && candidate.votes.contains(self_) &&
      now_ >= candidate.hold_until) {
    if (!candidate.pre_vote) return BecomeLeader();
    Campaign(/*pre_vote=*/false);
    return FlushCandidate(std::get<Candidate>(role_));
  }
  if (now_ < candidate.next_ask) return;
  candidate.next_ask = now_ + timing_.heartbeat / 2;
  for (const MemberInfo& member : membership.members) {
    if (member.learner || member.id == self_ || candidate.votes.contains(member.id)) continue;
    outbox_.push_back({member.id, candidate.pre_vote ? term() + 1 : term(),
                       RequestVote{candidate.pre_vote, log_.end()}});
  }
}
}  // namespace holdfast::raft
