#pragma once
#include <optional>
#include <string_view>

#include "core/api/member_state.h"
#include "core/health/local_health.h"

namespace holdfast {
// Decides the MemberState of a member that is in a cluster, and when it leaves. The table of
// methods says what each state answers. Bootstrap has the two states before these. A member that is
// fenced runs none of this.
//
//   catching up -> serving <-> degraded, repairing
//   any of them -> catching up, if its disk turns out to be an old copy
//   any of them -> removed
class Lifecycle {
 public:
  struct Condition {
    MemberState state;
    std::string_view reason;  // Empty while it is serving.
  };

  Lifecycle(const MemberOptions& options, RaftNode& node, const FailureDetector& peers,
            const LocalHealth& health)
      : options_(options),
        node_(node),
        raft_(node.raft()),
        peers_(peers),
        health_(health),
        had_leader_(raft_.now()) {}

  // The state machine holds all that the data directory did.
  void OnReplayed();
  // This process did not run for that long.
  void DiscountPause(Duration pause);
  // Its state lacks some of what it has served before.
  void CatchUpAgain() { caught_up_ = false; }
  void Stop();

  // Each turn, before reads are sent to the leader.
  void AskWhetherCaughtUp();
  // At the end of each turn.
  void Finish(bool removed);

  [[nodiscard]] Condition condition() const;
  [[nodiscard]] bool caught_up() const { return caught_up_; }
  [[nodiscard]] bool stopping() const { return stop_by_ != kNever; }
  [[nodiscard]] bool stopped() const { return stopped_; }
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }

 private:
  void Leave();

  const MemberOptions& options_;
  RaftNode& node_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  const LocalHealth& health_;
  bool caught_up_ = false;
  bool asking_ = false;
  Instant had_leader_;  // Pauses of this process are left out.
  Instant followed_;    // The last time that it really had a leader.
  Instant woke_;        // From the last long pause.
  Instant stop_by_ = kNever;
  Instant exit_at_ = kNever;
  bool stopped_ = false;
  std::optional<Exit> exit_;
};
}  // namespace holdfast
