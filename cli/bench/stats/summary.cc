#include "cli/bench/stats/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/common/console.h"
#include "gateway/text.h"

namespace holdfast::cli::bench {
namespace {
using Operation = Tally::Operation;

double Seconds(const Tally& tally) { return std::max(tally.elapsed, 1us) / 1.0s; }

double PerSecond(const Operation& operation, const Tally& tally) {
  return static_cast<double>(operation.done) / Seconds(tally);
}

double MicrosecondsEach(double cpu_seconds, const Operation& all) {
  return cpu_seconds * 1e6 / static_cast<double>(all.done);
}

std::string Milliseconds(Duration time) { return fmt::format("{:.3f}", time / 1.0ms); }

Row RowOf(std::string_view name, const Operation& operation, const Tally& tally) {
  const Histogram& times = operation.times;
  return {std::string(name),
          std::to_string(operation.done),
          std::to_string(operation.failed),
          fmt::format("{:.0f}", PerSecond(operation, tally)),
          Milliseconds(times.Quantile(0.5)),
          Milliseconds(times.Quantile(0.99)),
          Milliseconds(times.Quantile(0.999)),
          Milliseconds(times.longest())};
}

std::string CpuText(double cpu_seconds, const Tally& tally) {
  const Operation all = tally.AllRequests();
  const std::string share = fmt::format("{:.1f}% of a core", cpu_seconds * 100 / Seconds(tally));
  if (all.done == 0) return share;
  return fmt::format("{:.1f} us a request, {}", MicrosecondsEach(cpu_seconds, all), share);
}

std::string Text(const Summary& summary, Format format) {
  const Tally& tally = summary.tally;
  Grid grid{{"OPERATION", "DONE", "FAILED", "PER SECOND", "P50 MS", "P99 MS", "P99.9 MS", "MAX MS"},
            {}};
  for (const auto& [name, each] : tally.requests) grid.rows.push_back(RowOf(name, each, tally));
  if (tally.requests.size() > 1) grid.rows.push_back(RowOf("all", tally.AllRequests(), tally));
  for (const auto& [name, each] : tally.besides) grid.rows.push_back(RowOf(name, each, tally));

  Grid facts{{}, {{"time", fmt::format("{:.2f} s", Seconds(tally))}}};
  const Result<double>& server = summary.server_cpu_seconds;
  facts.rows.push_back({"server CPU", server.ok() ? CpuText(*server, tally)
                                                  : "unknown: " + server.error().ToString()});
  facts.rows.push_back({"generator CPU", CpuText(summary.own_cpu_seconds, tally)});
  if (tally.conflicts > 0) facts.rows.push_back({"conflicts", std::to_string(tally.conflicts)});
  if (!tally.cut_short.empty()) facts.rows.push_back({"ended early", tally.cut_short});
  for (const auto& [message, count] : tally.errors) {
    facts.rows.push_back({"error", fmt::format("{} x {}", count, message)});
  }
  return (grid.rows.empty() ? "" : Render(grid, format) + "\n") + Render(facts, format);
}

// Builds one JSON object.
class Object {
 public:
  Object& Raw(std::string_view name, std::string_view json) {
    if (!members_.empty()) members_ += ',';
    gateway::AppendJsonString(members_, name);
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
    gateway::AppendJsonString(json, Printable(text));
    return Raw(name, json);
  }
  [[nodiscard]] std::string Json() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

std::string JsonOf(const Operation& operation, const Tally& tally) {
  const Histogram& times = operation.times;
  return Object()
      .Count("done", operation.done)
      .Count("failed", operation.failed)
      .Real("per_second", PerSecond(operation, tally))
      .Raw("p50_ms", Milliseconds(times.Quantile(0.5)))
      .Raw("p99_ms", Milliseconds(times.Quantile(0.99)))
      .Raw("p999_ms", Milliseconds(times.Quantile(0.999)))
      .Raw("max_ms", Milliseconds(times.longest()))
      .Json();
}

std::string CpuJson(const Result<double>& seconds, const Tally& tally) {
  if (!seconds.ok()) return Object().String("unknown", seconds.error().ToString()).Json();
  Object cpu;
  cpu.Real("seconds", *seconds).Real("cores", *seconds / Seconds(tally));
  const Operation all = tally.AllRequests();
  if (all.done > 0) cpu.Real("us_per_request", MicrosecondsEach(*seconds, all));
  return cpu.Json();
}

std::string Json(const Summary& summary) {
  const Tally& tally = summary.tally;
  Object operations;
  for (const auto& [name, each] : tally.requests) operations.Raw(name, JsonOf(each, tally));
  for (const auto& [name, each] : tally.besides) operations.Raw(name, JsonOf(each, tally));
  Object errors;
  for (const auto& [message, count] : tally.errors) errors.Count(Printable(message), count);
  Object all;
  all.String("workload", summary.workload)
      .Real("seconds", Seconds(tally))
      .Raw("requests", JsonOf(tally.AllRequests(), tally))
      .Raw("operations", operations.Json())
      .Raw("server_cpu", CpuJson(summary.server_cpu_seconds, tally))
      .Raw("generator_cpu", CpuJson(summary.own_cpu_seconds, tally))
      .Count("conflicts", tally.conflicts)
      .Raw("errors", errors.Json());
  if (!tally.cut_short.empty()) all.String("ended_early", tally.cut_short);
  return all.Json() + "\n";
}
}  // namespace

std::string RenderSummary(const Summary& summary, Format format) {
  return format == Format::kJson ? Json(summary) : Text(summary, format);
}
}  // namespace holdfast::cli::bench
