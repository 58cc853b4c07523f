#include "core/diagnostics/event_recorder.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/reports/tls_view.h"

namespace holdfast {
void EventRecorder::OnRaftMessage(const raft::Message& message) {
  if (std::holds_alternative<raft::TimeoutNow>(message.body)) timeout_now_at_ = raft_.now();
  if (std::holds_alternative<raft::StepDown>(message.body)) stepped_down_ = true;
}

std::string EventRecorder::WhyElected() const {
  if (last_leader_ == kNoMember) return "it has known no leader since it started";
  if (last_leader_ == raft_.self()) return "it had stepped down, and has a majority again";
  const bool invited = timeout_now_at_ != Instant() &&
                       raft_.now() - timeout_now_at_ < raft_.timing().request_timeout();
  const char* cause = invited                        ? " handed over"
                      : stepped_down_                ? " stepped down"
                      : peers_.Refused(last_leader_) ? " is down: nothing listens at its peer URL"
                                                     : " fell silent";
  return raft_.membership().NameOf(last_leader_) + cause;
}

void EventRecorder::ObserveLeader() {
  const raft::Leader* leading = raft_.leading();
  if (leading_ && leading == nullptr && !transferring_) {
    const char* cause = !raft_.membership().IsVoter(raft_.self()) ? "it has no vote any more"
                        : raft_.term() > term_ ? "another member has begun a later term"
                                               : "no majority answers it";
    events_.Record(event::kElection, LogLevel::kWarn, fmt::format("stepped down: {}", cause));
  }
  leading_ = leading != nullptr;
  transferring_ = leading_ && leading->transferee != kNoMember;

  const Duration without = raft_.now() - had_leader_;
  if (raft_.leader() == kNoMember) {
    if (without <= raft_.timing().leaderless_after() || std::exchange(leaderless_, true)) return;
    return events_.Announce(
        event::kQuorum, LogLevel::kWarn,
        fmt::format("there is no leader: this member reaches {} of {} voters, and {} are needed",
                    peers_.reachable_voters(), raft_.membership().voters(),
                    raft_.membership().quorum()));
  }
  if (leading_ && raft_.term() != term_) {
    events_.Record(event::kElection, LogLevel::kInfo,
                   fmt::format("leads term {}: {}", Raw(raft_.term()), WhyElected()));
  }
  if (std::exchange(leaderless_, false)) {
    events_.Announce(event::kQuorum, LogLevel::kInfo,
                     fmt::format("there is a leader again, after {:.1f} s",
                                 std::chrono::duration<double>(without).count()));
  }
  if (std::exchange(term_, raft_.term()) != raft_.term()) {
    ++leader_changes_;
    env_.log.Info(fmt::format("{} leads term {}",
                              leading_ ? "this member" : raft_.membership().NameOf(raft_.leader()),
                              Raw(term_)));
    timeout_now_at_ = {};
    stepped_down_ = false;
  }
  last_leader_ = raft_.leader();
  had_leader_ = raft_.now();
}

// Every member sees the same alarms, so only the leader tells of them.
void EventRecorder::ObserveAlarms() {
  const std::vector<std::string> before = std::exchange(alarms_, state_.alarms());
  if (!leading_) return;
  for (const std::string& alarm : alarms_) {
    if (std::ranges::count(before, alarm) > 0) continue;
    events_.Record(event::kAlarm, LogLevel::kError, alarm + " is raised: writes are refused");
  }
  for (const std::string& alarm : before) {
    if (std::ranges::count(alarms_, alarm) > 0) continue;
    events_.Record(event::kAlarm, LogLevel::kInfo, alarm + " is cleared");
  }
}

void EventRecorder::ObserveCertificates() {
  if (env_.tls == nullptr) return;
  std::vector<std::string> problems;
  for (const holdfastpb::Finding& finding : FindTlsProblems("this member", *env_.tls)) {
    problems.push_back(finding.problem());
    if (std::ranges::count(tls_problems_, finding.problem()) == 0)
      events_.Record(event::kCertificate, LogLevel::kWarn, finding.problem());
  }
  if (problems.empty() && !tls_problems_.empty())
    events_.Record(event::kCertificate, LogLevel::kInfo, "its certificates are in order again");
  tls_problems_ = std::move(problems);
}

void EventRecorder::Observe(const std::optional<Exit>& exit) {
  ObserveLeader();
  if (raft_.now() >= next_check_) {
    next_check_ = raft_.now() + 100ms;
    ObserveAlarms();
    ObserveCertificates();
  }
  if (exit) events_.Record(event::kStop, LogLevel::kError, "exiting: " + exit->reason);
}
}  // namespace holdfast
