#include "core/cluster/lifecycle.h"

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
// A removed member stays this long, to answer the call that removed it.
constexpr Duration kStayOnceRemoved = 200ms;
}  // namespace

// A state that lists this member is from no earlier than its admission. That is enough to serve
// serializable reads with no leader, as etcd does after a restart.
void Lifecycle::OnReplayed() {
  caught_up_ = raft_.applied() > LogIndex() && !raft_.has_lost_entries() &&
               raft_.applied_membership().Find(raft_.self()) != nullptr;
}

// Any other member has caught up once a ReadIndex succeeds.
void Lifecycle::AskWhetherCaughtUp() {
  if (caught_up_ || stopped_ || node_.corrupt() || std::exchange(asking_, true)) return;
  node_.ReadIndex([this](const Status& status) {
    asking_ = false;
    caught_up_ = status.ok();
  });
}

void Lifecycle::DiscountPause(Duration pause) {
  had_leader_ = std::min(had_leader_ + pause, raft_.now());
  if (pause > raft_.timing().election) woke_ = raft_.now();
}

Lifecycle::Condition Lifecycle::condition() const {
  using enum MemberState;
  if (exit_at_ != kNever) return {kRemoved, "this member has been removed"};
  if (!caught_up_) return {kCatchingUp, "this member is catching up with the cluster"};
  if (node_.corrupt()) return {kRepairing, "this member is repairing its state"};
  if (stopping()) return {kDegraded, "this member is stopping"};
  if (health_.disk_stuck()) return {kDegraded, "this member's disk is stuck"};
  if (raft_.leader() == kNoMember && raft_.now() - had_leader_ > raft_.timing().leaderless_after())
    return {kDegraded, "this member has no leader"};
  return {kServing, {}};
}

void Lifecycle::Stop() {
  stop_by_ = raft_.now() + std::min<Duration>(500ms + 3 * raft_.timing().election, 8s);
}

void Lifecycle::Leave() {
  const Instant now = raft_.now();
  if (exit_at_ == kNever) {
    exit_at_ = now + kStayOnceRemoved;
    // A member that was removed while it followed the leader was removed on purpose, and exits. One
    // that was down, cut off or paused was probably removed for its silence, so it joins again.
    const Duration lately = 2 * raft_.timing().election;
    const bool absent = followed_ == Instant() || now - followed_ > lately || now - woke_ < lately;
    if (absent && options_.self_managed())
      exit_ = {ExitCode::kRejoin,
               "this member was removed while it was away, and will join afresh"};
  }
  // Preparing to rejoin writes to the disk, and nothing may keep a removed member from leaving.
  if (now >= exit_at_ || (exit_ && node_.wal().stalled_for() > 1s))
    exit_ = {ExitCode::kRemoved, "this member has been removed from the cluster"};
}

void Lifecycle::Finish(bool removed) {
  if (raft_.leader() != kNoMember) followed_ = had_leader_ = raft_.now();
  if (removed || exit_at_ != kNever) Leave();
  if (!stopping() || stopped_) return;
  const bool can_elect =
      peers_.reachable_voters() >= std::max<std::size_t>(raft_.membership().quorum(), 2);
  const bool succeeded = raft_.leading() == nullptr && raft_.leader() != kNoMember;
  const bool quiet = node_.proposals().size() == 0 && node_.pending_reads() == (asking_ ? 1 : 0) &&
                     node_.wal().tail_confirmed();
  if (raft_.now() < stop_by_ && !(quiet && (succeeded || !can_elect))) return;
  stopped_ = true;
  node_.FailPending(errors::kStopped.Because("this member is stopping"));
}
}  // namespace holdfast
