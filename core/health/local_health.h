#pragma once
#include "core/health/failure_detector.h"
#include "core/health/penalty.h"
#include "core/health/timeouts.h"
#include "core/replication/raft_node.h"

namespace holdfast {
// A member's HealthReport, renewed each heartbeat and sent in its pings: how fit it is to
// lead, how soon it should campaign, and whether its disk is stuck.
class LocalHealth {
 public:
  // A write that takes this long, while a majority's disks keep up, counts as stuck.
  static constexpr Duration kStuckAfter = 1500ms;

  LocalHealth(const MemberOptions& options, const Env& env, const RaftNode& node,
              const StaleDataDirDetector& stale_dir, FailureDetector& peers, EventLog& events)
      : options_(options),
        env_(env),
        node_(node),
        raft_(node.raft()),
        stale_dir_(stale_dir),
        peers_(peers),
        events_(events),
        timeouts_(options.timing),
        started_(raft_.now()) {}

  // This turn came that much later than was asked for.
  void RecordLag(Duration lag);
  void OnPing(MemberId from, const peer::Ping& ping);
  // Each heartbeat. It also ticks the FailureDetector, and has it send the pings.
  void Tick(bool stopping);
  // Each turn. A leader that is deposed, rather than transferring, is penalised.
  void ObserveRole();
  void CountRepair(const std::string& cause);
  void SetBackupProblem(const std::string& problem) { report().set_backup_problem(problem); }
  void Penalise() { penalty_.Strike(raft_.now()); }

  [[nodiscard]] const peer::HealthReport& health_report() const {
    return ping_.ping().health_report();
  }
  [[nodiscard]] const Timeouts& timeouts() const { return timeouts_; }
  [[nodiscard]] raft::Timing timing() const;
  [[nodiscard]] bool disk_stuck() const { return disk_stuck_; }
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }

 private:
  peer::HealthReport& report() { return *ping_.mutable_ping()->mutable_health_report(); }
  void CheckLinks();
  void CheckDisk();
  [[nodiscard]] std::string Trouble(bool stopping) const;
  [[nodiscard]] Duration CampaignDelay() const;

  const MemberOptions& options_;
  const Env& env_;
  const RaftNode& node_;
  const raft::Raft& raft_;
  const StaleDataDirDetector& stale_dir_;
  FailureDetector& peers_;
  EventLog& events_;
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
  bool leading_ = false;
  bool transferring_ = false;
  std::optional<Exit> exit_;
};
}  // namespace holdfast
