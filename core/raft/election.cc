// Leader election (thesis, 3.4).
#include <algorithm>

#include "core/raft/raft.h"

namespace holdfast::raft {
bool Raft::MayCampaign() const {
  if (has_lost_entries()) return false;
  if (membership().IsVoter(self_)) return true;
  // Until its removal commits, its log may be the only one that can win (thesis, 4.2.2).
  return log_.membership_index() > committed_ && log_.MembershipAt(committed_).IsVoter(self_);
}

// Unlike thesis 3.4, the timeout is not mainly random. Voters campaign in the order of their
// fitness to lead, which sets `campaign_delay`, and the jitter only breaks ties.
Instant Raft::CampaignTime(const Follower& follower) const {
  if (membership().voters() == 1 && follower.leader_suspected) return follower.heard;
  const Duration wait = follower.leader_suspected ? Duration() : timing_.election;
  return follower.heard + wait + timing_.campaign_delay + jitter_;
}

void Raft::SuspectLeader() {
  auto* follower = std::get_if<Follower>(&role_);
  if (follower == nullptr || follower->leader_suspected) return;
  follower->leader = kNoMember;
  follower->leader_suspected = true;
  follower->heard = now_;
}

void Raft::On(MemberId from, const StepDown& /*step_down*/) {
  if (from == leader()) SuspectLeader();
}

// The election restriction (thesis, 3.6.1). Entries that its disk has lost count as still held. The
// WAL finds such a loss if it is damaged, and core/health/stale_data_dir_detector.h if it is old.
bool Raft::IsUpToDate(EntryId end) const {
  return end >= std::max(log_.last_id(), hard_state_.lost_through);
}

void Raft::On(MemberId from, Term asked, const RequestVote& request) {
  if (from == leader() && asked > term()) SuspectLeader();  // It has restarted or stepped down.
  if (request.pre_vote) return OnPreVote(from, asked, request.last_log);
  // A candidate that is past its pre-vote will depose the leader whatever is answered, so it had
  // better win at once.
  if (asked > term()) BecomeFollower(asked, kNoMember);
  // One vote in a term (thesis, 3.4).
  const bool free = hard_state_.vote == kNoMember || hard_state_.vote == from;
  const bool open = asked >= term() && !HearsLeader() && free;
  if (open && IsUpToDate(request.last_log)) {
    // A pre-candidate has not voted for itself, so it gives up its own attempt.
    if (!std::holds_alternative<Follower>(role_)) BecomeFollower(term(), kNoMember);
    auto& follower = std::get<Follower>(role_);
    hard_state_.vote = from;
    follower.vote_due = true;
    follower.leader_suspected = false;
    follower.heard = now_;
    return;
  }
  Send(from, RequestVoteResponse{false, false});
  if (open) CampaignWithBetterLog();
}

// A candidate misses the leader as this member does, and this member's log is the better one.
void Raft::CampaignWithBetterLog() {
  auto* follower = std::get_if<Follower>(&role_);
  if (follower == nullptr) return;
  SuspectLeader();
  if (follower->refused < follower->heard) follower->refused = now_;
  // Any fitter member with such a log was asked too, and has had the time to be elected.
  const bool others_failed = now_ - follower->refused > timing_.heartbeat + 2 * timing_.round_trip;
  if (MayCampaign() && (!timing_.last_resort || others_failed)) StartPreVote();
}

void Raft::On(MemberId from, Term replied, const RequestVoteResponse& response) {
  if (!response.granted) {
    if (replied <= term()) return;
    BecomeFollower(replied, kNoMember);
    if (response.pre_vote) SuspectLeader();  // Try again soon, now with a term that can win.
    return;
  }
  auto* candidate = std::get_if<Candidate>(&role_);
  if (candidate == nullptr || candidate->pre_vote != response.pre_vote) return;
  if (replied == (response.pre_vote ? term() + 1 : term())) candidate->votes.insert(from);
}

void Raft::Abstain() {
  hard_state_.lost_through = kUnknownEnd;
  if (auto* follower = std::get_if<Follower>(&role_)) follower->vote_due = false;
  if (leading() != nullptr) StepDownNow();
}

void Raft::ResumeVoting(Term latest, EntryId end) {
  if (latest > term()) BecomeFollower(latest, kNoMember);
  hard_state_.lost_through = end;
  // It may have voted in this term already, for anybody.
  hard_state_.vote = self_;
}

void Raft::StartElection() {
  ++hard_state_.term;
  hard_state_.vote = self_;
  BecomeCandidate(/*pre_vote=*/false);
}

void Raft::BecomeCandidate(bool pre_vote) {
  Candidate& candidate = role_.emplace<Candidate>();
  candidate.pre_vote = pre_vote;
  candidate.next_ask = now_;
  // Each failure doubles the time allowed, in case links or disks are slower than was measured.
  const Duration allowed = timing_.election * (1 << std::min(failed_elections_, 5));
  candidate.deadline = now_ + (pre_vote ? 2 * allowed : random_.Between(allowed / 2, allowed));
}

void Raft::TickCandidate(Candidate& candidate) {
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
    StartElection();
    return TickCandidate(std::get<Candidate>(role_));
  }
  if (now_ < candidate.next_ask) return;
  candidate.next_ask = now_ + timing_.heartbeat / 2;
  for (const MemberInfo& member : membership.members) {
    if (member.learner || member.id == self_ || candidate.votes.contains(member.id)) continue;
    outbox_.push_back({member.id, candidate.pre_vote ? term() + 1 : term(),
                       RequestVote{candidate.pre_vote, log_.last_id()}});
  }
}
}  // namespace holdfast::raft
