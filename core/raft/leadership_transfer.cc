// Leadership transfer (thesis, 3.10): the leader stops taking proposals, brings the transferee up
// to date, and sends it TimeoutNow.
#include "core/base/check.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
void Raft::TransferLeadership(MemberId transferee) {
  auto& leader = std::get<Leader>(role_);
  HOLDFAST_CHECK(transferee != self_ && membership().IsVoter(transferee));
  leader.transferee = transferee;
  leader.transfer_deadline = now_ + 2 * timing_.election;
  leader.next_timeout_now = now_;
}

void Raft::SendTimeoutNow(Leader& leader) {
  if (leader.transferee == kNoMember) return;
  const Progress& progress = leader.followers.at(leader.transferee);
  // Once everything has had time to arrive, only the acknowledgement is likely to be missing.
  const Duration waited = now_ - (leader.transfer_deadline - 2 * timing_.election);
  const bool ready = progress.match == log_.last_index() ||
                     (!progress.probing && progress.next > log_.last_index() &&
                      log_.BytesBetween(progress.match, log_.last_index()) < kMaxAppendBytes &&
                      waited > timing_.heartbeat + timing_.round_trip);
  if (now_ >= leader.transfer_deadline) {
    leader.transferee = kNoMember;
  } else if (ready && now_ >= leader.next_timeout_now) {
    leader.next_timeout_now = now_ + timing_.heartbeat;
    Send(leader.transferee, TimeoutNow{});
  }
}

// It skips the pre-vote, which the others would refuse while they hear the leader.
void Raft::On(MemberId /*from*/, const TimeoutNow& /*timeout_now*/) {
  if (leading() == nullptr && MayCampaign()) StartElection();
}
}  // namespace holdfast::raft
