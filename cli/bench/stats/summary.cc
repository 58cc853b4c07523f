#include "cli/bench/stats/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/common/console.h"
#include "core/base/text.h"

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

// Builds one JSON object.
class Object {
 public:
  Object& Raw(std::string_view name, std::string_view json) {
    if (!members_.empty()) members_ += ',';
    AppendJsonString(members_, name);
    members_.append(":").append(json);
    return *this;
  }
  Object& Count(std::string_view name, std::int64_t count) {
    return Raw(name, std::to_string(count));
  }
  Object& Real(std::string_view name, double number) {
    return Raw(name, fmt::format("{:.6f}", number));
  }
  Object& String(std::string_view name, std::string_view text) {
    std::string json;
    AppendJsonString(json, Printable(text));
    return Raw(name, json);
  }
  [[nodiscard]] std::string Json() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

std::string JsonOf(const Operation& operation, const PhaseStats& stats) {
  const Histogram& times = operation.times;
  return Object()
      .Count("done", operation.done)
      .Count("failed", operation.failed)
      .Real("per_second", PerSecond(operation, stats))
      .Raw("p50_ms", Milliseconds(times.Quantile(0.5)))
      .Raw("p99_ms", Milliseconds(times.Quantile(0.99)))
      .Raw("p999_ms", Milliseconds(times.Quantile(0.999)))
      .Raw("max_ms", Milliseconds(times.longest()))
      .Json();
}

std::string CpuJson(const Result<double>& seconds, const PhaseStats& stats) {
  if (!seconds.ok()) return Object().String("unknown", seconds.error().ToString()).Json();
  Object cpu;
  cpu.Real("seconds", *seconds).Real("cores", *seconds / Seconds(stats));
  const Operation all = stats.AllRequests();
  if (all.done > 0) cpu.Real("us_per_request", MicrosecondsEach(*seconds, all));
  return cpu.Json();
}

std::string Json(const Summary& summary) {
  const PhaseStats& stats = summary.stats;
  Object operations;
  for (const auto& [name, each] : stats.requests) operations.Raw(name, JsonOf(each, stats));
  for (const auto& [name, each] : stats.background) operations.Raw(name, JsonOf(each, stats));
  Object errors;
  for (const auto& [message, count] : stats.errors) errors.Count(Printable(message), count);
  Object all;
  all.String("workload", summary.workload)
      .Real("seconds", Seconds(stats))
      .Raw("requests", JsonOf(stats.AllRequests(), stats))
      .Raw("operations", operations.Json())
      .Raw("server_cpu", CpuJson(summary.server_cpu_seconds, stats))
      .Raw("generator_cpu", CpuJson(summary.own_cpu_seconds, stats))
      .Count("conflicts", stats.conflicts)
      .Raw("errors", errors.Json());
  if (!stats.early_end_reason.empty()) all.String("ended_early", stats.early_end_reason);
  return all.Json() + "\n";
}
}  // namespace

std::string RenderSummary(const Summary& summary, Format format) {
  return format == Format::kJson ? Json(summary) : Text(summary, format);
}
}  // namespace holdfast::cli::bench
