// `holdfast status`.
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "conf/units.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/reports/findings.h"

namespace holdfast::cli {
namespace {
constexpr std::size_t kDigestDigits = 8;

std::string DurationOrBlank(std::int64_t microseconds) {
  return microseconds > 0 ? conf::FormatDuration(Duration(microseconds)) : "";
}

std::string FaultTolerance(const hf::DescribeResponse& view) {
  const std::string voters =
      fmt::format("{} of {} voters are sound", view.sound_voters(), view.voters());
  const std::uint32_t spare = view.failures_tolerated();
  if (view.leader() == 0) return "nothing: it has no leader";
  if (spare == 0) {
    const bool by_links = view.sound_voters() > view.voters() / 2 + 1;
    return "no more failures: " + voters + (by_links ? ", but links between them are down" : "");
  }
  const bool zoned = std::ranges::none_of(
      view.members(), [](const hf::MemberView& member) { return member.zone().empty(); });
  const std::string zones =
      !view.critical_zones().empty()
          ? ", but not the loss of zone " + absl::StrJoin(view.critical_zones(), " or ")
          : (zoned ? ", or the loss of any one zone" : "");
  return fmt::format("{} more {}{}: {}", spare, spare == 1 ? "failure" : "failures", zones, voters);
}

std::string Digests(const hf::DescribeResponse& view) {
  std::vector<std::string> digests;
  for (const auto& member : view.members()) {
    if (!member.digest().empty()) digests.push_back(member.digest());
  }
  if (digests.size() < 2) return "no two to compare";
  const bool equal = std::ranges::count(digests, digests.front()) == std::ssize(digests);
  return fmt::format("{} on {} of {} members, at log index {}", equal ? "equal" : "DIFFERENT",
                     digests.size(), view.members_size(), view.digest_index());
}

std::string Lag(const hf::MemberView& member) {
  if (!member.reachable() && member.lag_us() == 0) return "";
  const std::string entries = std::to_string(member.lag());
  // A follower is always a ping's worth behind, and the time would only be noise.
  if (Duration(member.lag_us()) < 1s) return entries;
  return fmt::format("{} ({})", entries, conf::FormatDuration(member.lag_us() / 1'000'000 * 1s));
}

Grid Summary(const hf::DescribeResponse& view) {
  std::string leader = view.leader() == 0 ? "none: no quorum" : Hex(view.leader());
  for (const auto& member : view.members()) {
    if (member.id() == view.leader() && !member.name().empty()) leader = member.name();
  }
  std::string state = conf::FormatBytes(view.state_bytes());
  if (view.quota_bytes() > 0) state += " of " + conf::FormatBytes(view.quota_bytes());
  std::string revision = std::to_string(view.header().revision());
  if (view.compacted_revision() > 0) {
    revision += fmt::format(", compacted to {}", view.compacted_revision());
  }
  Grid grid{{},
            {{"cluster", Hex(view.header().cluster_id())},
             {"answered by", fmt::format("{}, version {}", view.name(), view.version())},
             {"leader", fmt::format("{}, term {}", leader, view.header().raft_term())},
             {"revision", revision},
             {"state", state}}};
  if (view.voters() > 0) {
    grid.rows.push_back({"survives", FaultTolerance(view)});
    grid.rows.push_back({"digests", Digests(view)});
  }
  if (view.has_timeouts()) {
    const hf::Timeouts& timeouts = view.timeouts();
    grid.rows.push_back({"feature level", std::to_string(view.feature_level())});
    grid.rows.push_back({"auth", view.auth_enabled() ? "on" : "off"});
    grid.rows.push_back(
        {"timeouts",
         fmt::format("heartbeat {}, election {}: {}", DurationOrBlank(timeouts.heartbeat_us()),
                     DurationOrBlank(timeouts.election_us()), timeouts.reason())});
  }
  for (const auto& proxy : view.through()) {
    grid.rows.push_back(
        {"through", fmt::format("proxy {}, from {}", proxy.name(), proxy.address())});
  }
  for (const auto& member : view.members()) {
    if (member.repairs() == 0) continue;
    grid.rows.push_back({"repairs", fmt::format("{} has had {}; the latest: {}", member.name(),
                                                member.repairs(), member.last_repair())});
  }
  for (const std::string& alarm : view.alarms()) grid.rows.push_back({"ALARM", alarm});
  for (const std::string& warning : view.warnings()) grid.rows.push_back({"WARNING", warning});
  const auto problems = std::ranges::count_if(
      view.findings(), [](const auto& finding) { return SeverityOf(finding) != Severity::kNote; });
  if (problems > 0) {
    grid.rows.push_back(
        {"PROBLEMS", fmt::format("{}; `holdfast doctor` gives the remedies", problems)});
  }
  return grid;
}

Grid Members(const hf::DescribeResponse& view) {
  Grid grid{{"MEMBER", "ID", "ROLE", "ZONE", "PRIORITY", "LINK", "ROUND TRIP", "SYNC",
             "CLIENT URLS", "LAG", "DIGEST"},
            {}};
  for (const auto& member : view.members()) {
    const bool self = member.id() == view.header().member_id();
    grid.rows.push_back(
        {member.name(), Hex(member.id()), member.role(), member.zone(),
         std::to_string(member.leader_priority()),
         self ? "self" : (member.sound() ? "up" : (member.reachable() ? "UNSOUND" : "DOWN")),
         DurationOrBlank(member.round_trip_us()), DurationOrBlank(member.sync_us()),
         absl::StrJoin(member.client_urls(), ","), Lag(member),
         member.digest().substr(0, kDigestDigits)});
  }
  return grid;
}

// A row for each member that reported its links, and a column for each peer.
Grid RoundTrips(const hf::DescribeResponse& view) {
  Grid grid{{"ROUND TRIPS"}, {}};
  for (const auto& from : view.members()) {
    const std::string name = from.name().empty() ? Hex(from.id()) : from.name();
    grid.heading.push_back("to " + name);
    if (from.links().empty()) continue;
    Row& row = grid.rows.emplace_back(Row{"from " + name});
    for (const auto& to : view.members()) {
      const auto link = std::ranges::find(from.links(), to.id(), &hf::LinkView::peer_id);
      row.push_back(link == from.links().end() ? "-"
                    : link->up() ? DurationOrBlank(std::max<std::int64_t>(link->round_trip_us(), 1))
                                 : "DOWN");
    }
  }
  return grid;
}

Grid Proxies(const hf::DescribeResponse& view) {
  Grid grid{{"PROXY", "ADDRESS", "ZONE", "VERSION", "LAG", "UPSTREAM"}, {}};
  for (const auto& proxy : view.proxies()) {
    grid.rows.push_back({proxy.name(), proxy.address(), proxy.zone(), proxy.version(),
                         std::to_string(proxy.lag()), proxy.upstream()});
  }
  return grid;
}

// Fills in what etcd's Status call can tell.
Result<hf::DescribeResponse> DescribeEtcd(Session& session) {
  HOLDFAST_ASSIGN(const auto status, session.Ask<pb::StatusResponse>(Method::kStatus));
  hf::DescribeResponse view;
  *view.mutable_header() = status.header();
  view.set_name("etcd " + Hex(status.header().member_id()));
  view.set_version(status.version());
  view.set_leader(status.leader());
  view.set_state_bytes(status.dbsize());
  *view.mutable_warnings() = status.errors();
  return view;
}
}  // namespace

Result<hf::DescribeResponse> Describe(Session& session) {
  auto view = session.Ask<hf::DescribeResponse>(Method::kDescribe);
  return !view.ok() && view.error().code == Code::kUnimplemented ? DescribeEtcd(session) : view;
}

Outcome ShowStatus(Session& session) {
  HOLDFAST_ASSIGN(auto view, Describe(session));
  if (session.format != Format::kJson) {
    std::stable_sort(
        view.mutable_members()->pointer_begin(), view.mutable_members()->pointer_end(),
        [](const auto* one, const auto* other) { return one->name() < other->name(); });
  }
  std::string text = Render(Summary(view), Format::kTable);
  for (const Grid& grid : {Members(view), RoundTrips(view), Proxies(view)}) {
    if (!grid.rows.empty()) text += "\n" + Render(grid, Format::kTable);
  }
  HOLDFAST_TRY(Print(session.format == Format::kJson ? gateway::StatusJson(view) + "\n" : text));
  if (view.leader() == 0)
    return Error(Code::kUnavailable, "no quorum: the member knows of no leader");
  return view.alarms().empty() ? Exit::kOk : Exit::kFailed;
}
}  // namespace holdfast::cli
