#include "cli/bench/stats/cpu_meter.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>
#include <limits>

#include "cli/bench/transport/fetch.h"
#include "core/base/text.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::string_view kCpuMetric = "process_cpu_seconds_total";

std::optional<double> ReadClock(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

std::optional<double> CpuOfProcess(std::int64_t pid) {
  clockid_t clock{};
  if (pid > std::numeric_limits<pid_t>::max()) return std::nullopt;
  if (clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0) return std::nullopt;
  return ReadClock(clock);
}
}  // namespace

Result<std::vector<double>> ReadServerCpu(Loop& loop, const client::ClientOptions& options,
                                          const CpuSources& sources) {
  std::vector<double> readings;
  for (const Url& url : sources.metrics) {
    const auto page = Fetch(loop, options, url, "/metrics");
    const auto seconds = page.ok() ? FindSample(*page, kCpuMetric) : std::nullopt;
    if (!seconds) {
      return Error(Code::kUnavailable, url.ToString() + "/metrics",
                   page.ok() ? fmt::format("it has no {}", kCpuMetric) : page.error().ToString());
    }
    readings.push_back(*seconds);
  }
  for (const std::int64_t pid : sources.pids) {
    const auto seconds = CpuOfProcess(pid);
    if (!seconds) return Error(Code::kNotFound, fmt::format("there is no process {}", pid));
    readings.push_back(*seconds);
  }
  return readings;
}

Result<double> CpuBetween(const std::vector<double>& before, const std::vector<double>& after) {
  double sum = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (after[i] < before[i]) return Error(Code::kAborted, "a server restarted during the run");
    sum += after[i] - before[i];
  }
  return sum;
}

double OwnCpuSeconds() { return ReadClock(CLOCK_PROCESS_CPUTIME_ID).value_or(0); }

std::optional<double> FindSample(std::string_view page, std::string_view name) {
  for (const std::string_view line : SplitList(page, '\n')) {
    if (!line.starts_with(name) || !line.substr(name.size()).starts_with(' ')) continue;
    double value = 0;
    const auto read =
        std::from_chars(line.data() + name.size() + 1, line.data() + line.size(), value);
    if (read.ec == std::errc()) return value;
  }
  return std::nullopt;
}
}  // namespace holdfast::cli::bench
