#include "cli/bench/stats/summary.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "cli/common/console.h"

namespace holdfast::cli::bench {
namespace {
using Operation = PhaseStats::Operation;

double Seconds(const PhaseStats& stats) { return std::max(stats.elapsed, 1us) / 1.0s; }

double PerSecond(const Operation& operation, const PhaseStats& stats) {
  return static_cast<double>(operation.done) / Seconds(stats);
}

double MicrosecondsEach(double cpu_seconds, const Operation& all) {
  return cpu_seconds * 1e6 / static_cast<double>(all.done);
}

std::string Milliseconds(Duration time) { return fmt::format("{:.3f}", time / 1.0ms); }

Row RowOf(std::string_view name, const Operation& operation, const PhaseStats& stats) {
  const Histogram& times = operation.times;
  return {std::string(name),
          std::to_string(operation.done),
          std::to_string(operation.failed),
          fmt::format("{:.0f}", PerSecond(operation, stats)),
          Milliseconds(times.Quantile(0.5)),
          Milliseconds(times.Quantile(0.99)),
          Milliseconds(times.Quantile(0.999)),
          Milliseconds(times.longest())};
}

std::string CpuText(double cpu_seconds, const PhaseStats& stats) {
  const Operation all = stats.AllRequests();
  const std::string share = fmt::format("{:.1f}% of a core", cpu_seconds * 100 / Seconds(stats));
  if (all.done == 0) return share;
  return fmt::format("{:.1f} us a request, {}", MicrosecondsEach(cpu_seconds, all), share);
}

std::string Text(const Summary& summary, Format format) {
  const PhaseStats& stats = summary.stats;
  Grid grid{{"OPERATION", "DONE", "FAILED", "PER SECOND", "P50 MS", "P99 MS", "P99.9 MS", "MAX MS"},
            {}};
  for (const auto& [name, each] : stats.requests) grid.rows.push_back(RowOf(name, each, stats));
  if (stats.requests.size() > 1) grid.rows.push_back(RowOf("all", stats.AllRequests(), stats));
  for (const auto& [name, each] : stats.background) grid.rows.push_back(RowOf(name, each, stats));

  Grid facts{{}, {{"time", fmt::format("{:.2f} s", Seconds(stats))}}};
  const Result<double>& server = summary.server_cpu_seconds;
  facts.rows.push_back({"server CPU", server.ok() ? CpuText(*server, stats)
                                                  : "unknown: " + server.error().ToString()});
  facts.rows.push_back({"generator CPU", CpuText(summary.own_cpu_seconds, stats)});
  if (stats.conflicts > 0) facts.rows.push_back({"conflicts", std::to_string(stats.conflicts)});
  if (!stats.early_end_reason.empty())
    facts.rows.push_back({"ended early", stats.early_end_reason});
  for (const auto& [message, count] : stats.errors) {
    facts.rows.push_back({"error", fmt::format("{} x {}", count, message)});
  }
  return (grid.rows.empty() ? "" : Render(grid, format) + "\n") + Render(facts, format);
}

std::string JsonOf(const Operation& operation, const PhaseStats& stats) {
  const Histogram& times = operation.times;
  return fmt::format(R"({{"done":{},"failed":{},"per_second":{:.6f},)"
                     R"("p50_ms":{},"p99_ms":{},"p999_ms":{},"max_ms":{}}})",
                     operation.done, operation.failed, PerSecond(operation, stats),
                     Milliseconds(times.Quantile(0.5)), Milliseconds(times.Quantile(0.99)),
                     Milliseconds(times.Quantile(0.999)), Milliseconds(times.longest()));
}

std::string CpuJson(const Result<double>& seconds, const PhaseStats& stats) {
  if (!seconds.ok())
    return fmt::format(R"({{"unknown":{}}})", JsonString(Printable(seconds.error().ToString())));
  std::string json =
      fmt::format(R"({{"seconds":{:.6f},"cores":{:.6f})", *seconds, *seconds / Seconds(stats));
  const Operation all = stats.AllRequests();
  if (all.done > 0)
    json += fmt::format(R"(,"us_per_request":{:.6f})", MicrosecondsEach(*seconds, all));
  return json + "}";
}

std::string Json(const Summary& summary) {
  const PhaseStats& stats = summary.stats;
  std::vector<std::string> operations;
  for (const auto* group : {&stats.requests, &stats.background}) {
    for (const auto& [name, each] : *group) {
      operations.push_back(JsonString(name) + ":" + JsonOf(each, stats));
    }
  }
  std::vector<std::string> errors;
  for (const auto& [message, count] : stats.errors) {
    errors.push_back(fmt::format("{}:{}", JsonString(Printable(message)), count));
  }
  std::string json = fmt::format(
      R"({{"workload":{},"seconds":{:.6f},"requests":{},"operations":{{{}}},)"
      R"("server_cpu":{},"generator_cpu":{},"conflicts":{},"errors":{{{}}})",
      JsonString(summary.workload), Seconds(stats), JsonOf(stats.AllRequests(), stats),
      absl::StrJoin(operations, ","), CpuJson(summary.server_cpu_seconds, stats),
      CpuJson(summary.own_cpu_seconds, stats), stats.conflicts, absl::StrJoin(errors, ","));
  if (!stats.early_end_reason.empty())
    json += R"(,"ended_early":)" + JsonString(stats.early_end_reason);
  return json + "}\n";
}
}  // namespace

std::string RenderSummary(const Summary& summary, Format format) {
  return format == Format::kJson ? Json(summary) : Text(summary, format);
}
}  // namespace holdfast::cli::bench
