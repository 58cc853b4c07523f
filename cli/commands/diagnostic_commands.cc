#include <set>
#include <thread>

#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "core/api/node.pb.h"
#include "core/base/event_kinds.h"
#include "core/usage/usage_tables.h"

namespace holdfast::cli {
namespace {
constexpr Duration kFollowInterval = 500ms;

Outcome PrintEvents(const Session& session, std::span<const hf::ClusterEvent> events,
                    bool heading) {
  if (events.empty()) return Exit::kOk;
  Grid grid{heading ? Row{"TIME", "MEMBER", "KIND", "LEVEL", "EVENT"} : Row(), {}};
  std::string json;
  for (const hf::ClusterEvent& event : events) {
    grid.rows.push_back({event.time(), event.member(), event.kind(), event.level(), event.text()});
    json += MessageJson(event) + "\n";
  }
  return Print(session.format == Format::kJson ? json : Render(grid, session.format));
}

// An event may reach a member long after its time, so only its id tells whether it is new.
std::vector<hf::ClusterEvent> NewEvents(const hf::EventsResponse& answer,
                                        std::set<std::string>& seen) {
  constexpr std::size_t kMaxSeen = 10'000;
  std::vector<hf::ClusterEvent> fresh;
  for (const hf::ClusterEvent& event : answer.events()) {
    if (seen.insert(event.id()).second) fresh.push_back(event);
  }
  if (seen.size() > kMaxSeen) {
    seen.clear();
    for (const hf::ClusterEvent& event : answer.events()) seen.insert(event.id());
  }
  return fresh;
}

Outcome Events(Session& session) {
  const conf::Values& values = session.values;
  hf::EventsRequest request;
  request.set_within_us(values.Time("since").count());
  if (values.Given("kind")) request.set_kind(values.Text("kind"));
  auto answer = session.Ask<hf::EventsResponse>(Method::kEvents, request);
  HOLDFAST_TRY(answer);
  std::set<std::string> seen;
  const std::vector<hf::ClusterEvent> all = NewEvents(*answer, seen);
  const auto limit = static_cast<std::size_t>(values.Number("limit"));
  const std::size_t shown = limit == 0 ? all.size() : std::min(limit, all.size());
  HOLDFAST_TRY(PrintEvents(session, std::span(all).last(shown), /*heading=*/true));
  while (values.Switch("follow")) {
    std::this_thread::sleep_for(kFollowInterval);
    const bool was_answered = answer.ok();
    answer = session.Ask<hf::EventsResponse>(Method::kEvents, request);
    if (answer.ok()) {
      HOLDFAST_TRY(PrintEvents(session, NewEvents(*answer, seen), /*heading=*/false));
    } else if (!IsOutage(answer.error())) {
      return answer.error();
    } else if (was_answered) {
      Complain(answer.error().ToString() + "; still trying");
    }
  }
  return Exit::kOk;
}
}  // namespace

// clang-format off
std::vector<Command> DiagnosticCommands() { return {
  {"doctor", "", 0, 0, "Name problems, with their remedies. Exit 0 only if there are none.",
   "holdfast doctor\nholdfast doctor --quiet --endpoints m1:2379,m2:2379,m3:2379",
   InSession<Doctor>,
   {{"quiet", Kind::kSwitch, "false", "Print nothing when all is well, as cron likes it."}}},
  {"top", "", 0, 0, "Show who uses the cluster most: tenants, callers and prefixes.",
   "holdfast top\nholdfast top --since 10s --sort refusals --limit 5", InSession<ShowTop>,
   {{"since", Kind::kDuration, "1m", "How far to look back, up to 1m."},
    {"sort", Kind::kChoice, "load", "What puts a row first.", kUsageOrders},
    {"limit", Kind::kNumber, "20", "The most rows in each table, up to 1000."},
    {"tenant", Kind::kText, "", "Only this tenant or user."}}},
  {"events", "", 0, 0, "Show what the cluster did and why: elections, repairs, joins and more.",
   "holdfast events --since 1h\nholdfast events --kind election --follow", InSession<Events>,
   {{"since", Kind::kDuration, "0s", "Only those no older than this; 0 for all."},
    {"kind", Kind::kChoice, "", "Only those of this kind.", kEventKinds},
    {"limit", Kind::kNumber, "0", "Only the newest this many; 0 for all."},
    {"follow", Kind::kSwitch, "false", "Go on printing new ones, through outages too.", {}, "f"}}},
}; }
// clang-format on
}  // namespace holdfast::cli
