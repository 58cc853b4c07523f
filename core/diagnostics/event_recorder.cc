#include "core/diagnostics/event_recorder.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/version.h"

namespace holdfast {
EventRecorder::EventRecorder(Context& context, const FailureDetector& links,
                             const Inspectable& state)
    : context_(context), links_(links), state_(state), had_leader_(context.now) {
  context_.Record(event::kStart, LogLevel::kInfo, fmt::format("started, at version {}", kVersion));
  if (context_.repairs > 0) {
    context_.Record(event::kRepair, LogLevel::kError,
                    context_.last_repair + "; fetching what it held from peers");
  }
}

void EventRecorder::Overhear(const raft::Message& message) {
  if (std::holds_alternative<raft::TimeoutNow>(message.body)) invited_ = context_.now;
  if (std::holds_alternative<raft::Resignation>(message.body)) resigned_ = true;
}

std::string EventRecorder::WhyElected() const {
  if (last_leader_ == kNoMember) return "it has known no leader since it started";
  if (last_leader_ == context_.self()) return "it had stepped down, and has a majority again";
  const bool invited = invited_ != Instant() && context_.now - invited_ < context_.patience();
  const char* cause = invited                        ? " handed over"
                      : resigned_                    ? " stepped down"
                      : links_.Refused(last_leader_) ? " is down: nothing listens at its peer URL"
                                                     : " fell silent";
  return context_.NameOf(last_leader_) + cause;
}

void EventRecorder::ObserveLeader() {
  const raft::Raft& raft = context_.raft;
  const raft::Leader* leading = raft.leading();
  if (leading_ && leading == nullptr && !yielding_) {
    const char* cause = !context_.membership().IsVoter(context_.self()) ? "it has no vote any more"
                        : raft.term() > term_ ? "another member has begun a later term"
                                              : "no majority answers it";
    context_.Record(event::kElection, LogLevel::kWarn, fmt::format("stepped down: {}", cause));
  }
  leading_ = leading != nullptr;
  yielding_ = leading_ && leading->successor != kNoMember;

  const Duration without = context_.now - had_leader_;
  if (raft.leader() == kNoMember) {
    if (without <= context_.leaderless_after() || std::exchange(leaderless_, true)) return;
    return context_.Announce(
        event::kQuorum, LogLevel::kWarn,
        fmt::format("there is no leader: this member reaches {} of {} voters, and {} are needed",
                    links_.reach(), context_.membership().voters(),
                    context_.membership().quorum()));
  }
  if (leading_ && raft.term() != term_) {
    context_.Record(event::kElection, LogLevel::kInfo,
                    fmt::format("leads term {}: {}", Raw(raft.term()), WhyElected()));
  }
  if (std::exchange(leaderless_, false)) {
    context_.Announce(event::kQuorum, LogLevel::kInfo,
                      fmt::format("there is a leader again, after {:.1f} s",
                                  std::chrono::duration<double>(without).count()));
  }
  if (std::exchange(term_, raft.term()) != raft.term()) {
    invited_ = {};
    resigned_ = false;
  }
  last_leader_ = raft.leader();
  had_leader_ = context_.now;
}

// Every member sees the same alarms, so only the leader tells of them.
void EventRecorder::ObserveAlarms() {
  next_alarm_check_ = context_.now + 100ms;
  const std::vector<std::string> before = std::exchange(alarms_, state_.alarms());
  if (!leading_) return;
  for (const std::string& alarm : alarms_) {
    if (std::ranges::count(before, alarm) > 0) continue;
    context_.Record(event::kAlarm, LogLevel::kError, alarm + " is raised: writes are refused");
  }
  for (const std::string& alarm : before) {
    if (std::ranges::count(alarms_, alarm) > 0) continue;
    context_.Record(event::kAlarm, LogLevel::kInfo, alarm + " is cleared");
  }
}

void EventRecorder::Observe() {
  ObserveLeader();
  if (context_.now >= next_alarm_check_) ObserveAlarms();
  if (context_.exit && !std::exchange(exited_, true))
    context_.Record(event::kStop, LogLevel::kError, "exiting: " + context_.exit->reason);
}
}  // namespace holdfast
