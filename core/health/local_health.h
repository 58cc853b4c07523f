#pragma once
#include "core/health/failure_detector.h"
#include "core/health/penalty.h"
#include "core/health/timeouts.h"
#include "core/replication/wal_writer.h"

namespace holdfast {
// A member's judgement of itself, renewed each heartbeat and sent in its pings: how fit it is to
// lead, how soon it should campaign, and whether its disk is stuck.
class LocalHealth {
 public:
  // A write that takes this long, while a majority's disks keep up, fences the member.
  static constexpr Duration kStuckAfter = 1500ms;

  LocalHealth(Context& context, FailureDetector& links, const WalWriter& log)
      : context_(context),
        links_(links),
        log_(log),
        timeouts_(context.options.timing),
        started_(context.now) {}

  // This turn came that much later than was asked for.
  void NoteLag(Duration lag);
  void OnPing(MemberId from, const peer::Ping& ping);
  // `unable` is for causes that it cannot see for itself.
  void Review(bool unable);
  void Penalise() { penalty_.Strike(context_.now); }

  [[nodiscard]] const peer::Condition& condition() const { return ping_.ping().condition(); }
  [[nodiscard]] const Timeouts& timeouts() const { return timeouts_; }
  [[nodiscard]] raft::Timing timing() const;
  [[nodiscard]] bool disk_stuck() const { return disk_stuck_; }

 private:
  void JudgeLinks();
  void JudgeDisk();
  [[nodiscard]] Duration CampaignDelay() const;

  Context& context_;
  FailureDetector& links_;
  const WalWriter& log_;
  Timeouts timeouts_;
  Penalty penalty_;
  peer::PeerMessage ping_;
  Instant started_;
  Duration lag_{};
  Duration last_spike_{};
  Duration campaign_delay_{};
  MemberId last_leader_{};
  bool had_majority_ = false;
  bool disk_stuck_ = false;
};
}  // namespace holdfast
