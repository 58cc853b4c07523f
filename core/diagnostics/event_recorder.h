#pragma once
#include <string>
#include <vector>

#include "core/api/state_machine.h"
#include "core/health/failure_detector.h"

namespace holdfast {
// Records the events that no one part decides: starts, elections and their causes, the loss of a
// majority, alarms and exits. It only watches.
class EventRecorder {
 public:
  EventRecorder(Context& context, const FailureDetector& links, const Inspectable& state);

  // Before Raft gets the message.
  void Overhear(const raft::Message& message);
  // At the end of each turn.
  void Observe();

 private:
  [[nodiscard]] std::string WhyElected() const;
  void ObserveLeader();
  void ObserveAlarms();

  Context& context_;
  const FailureDetector& links_;
  const Inspectable& state_;
  MemberId last_leader_{};
  Term term_;  // The last that had a leader.
  Instant had_leader_;
  Instant invited_;  // When the leader last asked this member to take over.
  bool resigned_ = false;
  bool leading_ = false;
  bool yielding_ = false;
  bool leaderless_ = false;  // For long enough to have been recorded.
  bool exited_ = false;
  std::vector<std::string> alarms_;
  Instant next_alarm_check_;
};
}  // namespace holdfast
