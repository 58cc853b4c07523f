// `holdfast top`: who uses the cluster, by tenant, by caller and by prefix.
#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "conf/units.h"
#include "core/api/reports/top.pb.h"
#include "core/base/text.h"

namespace holdfast::cli {
namespace {
// During an upgrade, only some endpoints have the call.
Result<hf::TopResponse> AskForTop(Session& session, const hf::TopRequest& request) {
  const auto lacks = [](const auto& top) {
    return !top.ok() && top.error().code == Code::kUnimplemented;
  };
  auto top = session.Ask<hf::TopResponse>(Method::kTop, request);
  if (!lacks(top)) return top;
  for (const Url& url : session.options.endpoints) {
    client::ClientOptions options = session.options;
    options.endpoints = {url};
    top =
        Session(session.values, session.loop, options).Ask<hf::TopResponse>(Method::kTop, request);
    if (top.ok()) return top;
  }
  return Error(Code::kUnimplemented, "this endpoint does not count use",
               "it, or the member behind it, is etcd or an older Holdfast; ask an upgraded member");
}

// `names` gives the first cells of a row. A table is for people, and plain output for scripts.
Grid UsageGrid(Row heading, const auto& rows, Format format, Row (*names)(const hf::UsageRow&)) {
  const bool table = format == Format::kTable;
  const auto bytes = [table](std::uint64_t count) {
    return table ? conf::FormatBytes(static_cast<std::int64_t>(count)) : std::to_string(count);
  };
  const auto time = [table](std::uint64_t us) {
    if (!table) return std::to_string(us);
    const double ms = static_cast<double>(us) / 1000;
    return ms < 1000 ? fmt::format("{:.1f}ms", ms) : fmt::format("{:.1f}s", ms / 1000);
  };
  const std::string kind = Lowered(heading.front());
  heading.insert(heading.end(),
                 {"CALLS", "IN", "OUT", "TIME", "READING", "SLOW", "WATCHES", "REFUSED"});
  Grid grid{std::move(heading), {}};
  for (const hf::UsageRow& use : rows) {
    Row row = names(use);
    for (std::string& name : row) {
      if (table && name.empty()) name = "-";
    }
    if (!table) row.insert(row.begin(), kind);
    row.insert(row.end(),
               {std::to_string(use.calls()), bytes(use.received_bytes()), bytes(use.sent_bytes()),
                time(use.time_us()), time(use.reading_us()), std::to_string(use.slow_calls()),
                std::to_string(use.watches()), std::to_string(use.refusals())});
    grid.rows.push_back(std::move(row));
  }
  return grid;
}

std::string TopText(const hf::TopResponse& top, Format format) {
  const Grid grids[] = {
      UsageGrid({"TENANT"}, top.tenants(), format,
                [](const hf::UsageRow& use) { return Row{use.user()}; }),
      UsageGrid({"CALLER", "PROXY", "TENANT"}, top.callers(), format,
                [](const hf::UsageRow& use) {
                  return Row{use.address(), use.proxy(), use.user()};
                }),
      UsageGrid({"PREFIX", "TENANT"}, top.prefixes(), format, [](const hf::UsageRow& use) {
        return Row{use.prefix(), use.user()};
      })};
  std::string text;
  if (format == Format::kTable) {
    const auto counted = std::ranges::count_if(
        top.members(), [](const hf::UsageSource& member) { return member.problem().empty(); });
    text = fmt::format("The last {} s, on {} of {} members and their proxies{}\n", top.seconds(),
                       counted, top.members_size(), top.tenants().empty() ? ": no calls." : ".");
  }
  for (const Grid& grid : grids) {
    if (!grid.rows.empty()) text += (format == Format::kTable ? "\n" : "") + Render(grid, format);
  }
  return text;
}
}  // namespace

Outcome ShowTop(Session& session) {
  const conf::Values& values = session.values;
  hf::TopRequest request;
  request.set_user(values.Text("tenant"));
  request.set_within_us(values.Time("since").count());
  request.set_limit(values.Number("limit"));
  request.set_sort(values.Text("sort"));
  Result<hf::TopResponse> top = AskForTop(session, request);
  HOLDFAST_TRY(top);
  for (const hf::UsageSource& member : top->members()) {
    if (!member.problem().empty())
      Complain(
          fmt::format("member {} is not counted: {}", Quoted(member.name()), member.problem()));
  }
  top->clear_header();
  return Print(session.format == Format::kJson ? MessageJson(*top) + "\n"
                                               : TopText(*top, session.format));
}
}  // namespace holdfast::cli
