// `holdfast alarm` and `holdfast compact`.
#include <fmt/core.h>

#include "cli/client/invocation.h"
#include "core/api/errors.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/base/logger.h"
#include "core/base/text.h"

namespace holdfast::cli {
namespace {
Outcome ShowAlarms(Session& session, const pb::AlarmResponse& answer) {
  Grid grid{{"ALARM", "MEMBER"}, {}};
  for (const pb::AlarmMember& raised : answer.alarms()) {
    grid.rows.push_back({pb::AlarmType_Name(raised.alarm()), Hex(raised.memberid())});
  }
  return session.Show(grid, gateway::AlarmsJson(answer));
}

Outcome ListAlarms(Session& session) {
  HOLDFAST_ASSIGN(const auto raised, session.Ask<pb::AlarmResponse>(Method::kAlarm));
  return ShowAlarms(session, raised);
}

Outcome DisarmAlarms(Session& session) {
  HOLDFAST_ASSIGN(const auto raised, session.Ask<pb::AlarmResponse>(Method::kAlarm));
  for (const pb::AlarmMember& alarm : raised.alarms()) {
    pb::AlarmRequest request;
    request.set_action(pb::AlarmRequest::DEACTIVATE);
    request.set_memberid(alarm.memberid());
    request.set_alarm(alarm.alarm());
    HOLDFAST_TRY(session.Ask<pb::AlarmResponse>(Method::kAlarm, request));
  }
  return ShowAlarms(session, raised);
}

Result<std::int64_t> RevisionToCompact(Session& session) {
  if (session.values.Switch("all") != session.words.empty()) {
    return UsageError("give a revision or --all");
  }
  if (session.words.empty()) {
    // Any user may list the alarms, and that answer has the newest revision.
    HOLDFAST_ASSIGN(const auto answer, session.Ask<pb::AlarmResponse>(Method::kAlarm));
    return answer.header().revision();
  }
  if (const auto revision = ParseInteger<std::int64_t>(session.words[0]); revision > 0) {
    return *revision;
  }
  return UsageError(Quoted(session.words[0]) + " is not a revision");
}

Outcome CompactHistory(Session& session) {
  HOLDFAST_ASSIGN(const std::int64_t revision, RevisionToCompact(session));
  pb::CompactionRequest request;
  request.set_revision(revision);
  const auto answer = session.Ask<pb::CompactionResponse>(Method::kCompact, request);
  if (!answer.ok() && answer.error() != errors::kCompacted) return answer.error();
  return session.Say(fmt::format("The history before revision {} is gone.", revision),
                     fmt::format(R"({{"compacted_revision":{}}})", revision));
}
}  // namespace

// clang-format off
std::vector<Command> MaintenanceCommands() { return {
  {"alarm list", "", 0, 0, "List the alarms.", "holdfast alarm list", InSession<ListAlarms>},
  {"alarm disarm", "", 0, 0, "Clear every alarm, and list those that it cleared.",
   "holdfast alarm disarm", InSession<DisarmAlarms>},
  {"compact", "REVISION|--all", 0, 1,
   "Drop the history before a revision. A tenant drops only its own.", "holdfast compact --all",
   InSession<CompactHistory>,
   {{"all", Kind::kSwitch, "false", "Drop all history before the newest revision."}}},
}; }
// clang-format on
}  // namespace holdfast::cli
