#pragma once
#include <string>
#include <vector>

#include "core/api/state_machine.h"
#include "core/health/failure_detector.h"

namespace holdfast {
// Records the events that no one part decides: elections and their causes, the loss of a
// majority, alarms and exits. It only watches.
class EventRecorder {
 public:
  EventRecorder(const Env& env, const raft::Raft& raft, const FailureDetector& peers,
                const StateMachine& state, EventLog& events)
      : env_(env),
        raft_(raft),
        peers_(peers),
        state_(state),
        events_(events),
        had_leader_(raft.now()) {}

  // Before Raft gets the message.
  void OnRaftMessage(const raft::Message& message);
  // At the end of each turn.
  void Observe(const std::optional<Exit>& exit);

  [[nodiscard]] std::uint64_t leader_changes() const { return leader_changes_; }

 private:
  [[nodiscard]] std::string WhyElected() const;
  void ObserveLeader();
  void ObserveAlarms();
  void ObserveCertificates();

  const Env& env_;
  const raft::Raft& raft_;
  const FailureDetector& peers_;
  const StateMachine& state_;
  EventLog& events_;
  MemberId last_leader_{};
  Term term_;  // The last that had a leader.
  Instant had_leader_;
  Instant timeout_now_at_;  // When the leader last asked this member to take over.
  bool stepped_down_ = false;
  bool leading_ = false;
  bool transferring_ = false;
  bool leaderless_ = false;  // For long enough to have been recorded.
  std::uint64_t leader_changes_ = 0;
  std::vector<std::string> alarms_;
  std::vector<std::string> tls_problems_;
  Instant next_check_;  // Of the alarms and the certificates.
};
}  // namespace holdfast
