#include "core/diagnostics/diagnostics.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/node.pb.h"
#include "core/base/version.h"

namespace holdfast {
namespace {
// RFC 3339, as in the log.
std::string TimeText(Duration since_1970) {
  namespace chrono = std::chrono;
  const auto days = chrono::floor<chrono::days>(since_1970);
  const chrono::year_month_day date{chrono::sys_days(days)};
  const chrono::hh_mm_ss time(chrono::floor<chrono::milliseconds>(since_1970 - days));
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, time.hours().count(),
                     time.minutes().count(), time.seconds().count(), time.subseconds().count());
}

const char* LevelName(std::uint32_t level) {
  if (level >= static_cast<std::uint32_t>(LogLevel::kError)) return "error";
  return level == static_cast<std::uint32_t>(LogLevel::kWarn) ? "warn" : "info";
}
}  // namespace

Diagnostics::Diagnostics(const MemberOptions& options, const Env& env, const RaftNode& node,
                         const StateMachine& state, const FailureDetector& peers,
                         const LocalHealth& health, PeerTransport& transport, EventLog& events)
    : env_(env),
      raft_(node.raft()),
      events_(events),
      view_{options, env, node, raft_, peers, health, transport, events},
      recorder_(env, raft_, peers, state, events),
      gossip_(raft_, peers, transport, events),
      collector_(env, raft_, peers, transport, state) {
  events_.Record(event::kStart, LogLevel::kInfo, fmt::format("started, at version {}", kVersion));
}

void Diagnostics::OnMessage(const Envelope& envelope) {
  const peer::PeerMessage& message = envelope.message;
  if (envelope.raft) recorder_.OnRaftMessage(*envelope.raft);
  if (message.has_event_batch()) gossip_.OnEvents(envelope.from, message.event_batch());
  if (message.has_status_request()) collector_.OnRequest(envelope.from, message.status_request());
  if (message.has_status_response())
    collector_.OnResponse(envelope.from, message.status_response());
}

void Diagnostics::OnBackup(const BackupReport& report) {
  const std::string& before = view_.health.health_report().backup_problem();
  if (!report.problem.empty()) {
    ++counters_.backups_failed;
    const std::string text = "a backup failed: " + report.problem;
    return before != report.problem ? events_.Announce(event::kBackup, LogLevel::kError, text)
                                    : env_.log.Fault(text);
  }
  counters_.newest_backup = report.saved_at;
  if (!report.saved.empty()) env_.log.Info("saved the backup " + report.saved);
  if (!before.empty()) events_.Announce(event::kBackup, LogLevel::kInfo, "backups work again");
}

void Diagnostics::Flush(const std::optional<Exit>& exit) {
  recorder_.Observe(exit);
  counters_.leader_changes = recorder_.leader_changes();
  gossip_.Flush();
  collector_.Flush();
  if (std::exchange(zones_checked_at_, raft_.log().membership_index()) ==
      raft_.log().membership_index())
    return;
  const std::optional<std::string> warning = ZoneWarning(raft_.membership());
  if (std::exchange(zone_warning_, warning) != warning && warning) env_.log.Warn(*warning);
}

void Diagnostics::Measure(holdfastpb::MetricsResponse& out) const {
  MeasureReplica(view_, counters_, out);
}

void Diagnostics::ListEvents(const holdfastpb::EventsRequest& request,
                             holdfastpb::EventsResponse& out) const {
  const Duration now = env_.WallTime(raft_.now());
  events_.VisitBackwards([&](const peer::Event& event) {
    if (request.within_us() > 0 && event.time() < now.count() - request.within_us()) return false;
    if (!request.kind().empty() && event.kind() != request.kind()) return true;
    holdfastpb::ClusterEvent& told = *out.add_events();
    told.set_id(fmt::format("{:x}-{}", event.incarnation(), event.number()));
    told.set_time(TimeText(Duration(std::max<std::int64_t>(event.time(), 0))));
    told.set_member_id(event.member());
    told.set_member(event.name());
    told.set_kind(event.kind());
    told.set_level(LevelName(event.level()));
    told.set_text(event.text());
    return request.limit() <= 0 || out.events_size() < request.limit();
  });
  std::reverse(out.mutable_events()->pointer_begin(), out.mutable_events()->pointer_end());
}
}  // namespace holdfast
