#include "cli/bench/stats/cpu_meter.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>
#include <utility>

#include "core/base/logger.h"
#include "core/base/text.h"
#include "core/client/http_get.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::string_view kCpuMetric = "process_cpu_seconds_total";
constexpr std::size_t kMaxPageBytes = std::size_t{16} << 20;

// With TLS it speaks HTTP/2, as that is all that a client's context offers.
Result<std::string> FetchMetrics(Loop& loop, const client::ClientOptions& options, const Url& url) {
  if (url.tls && options.tls == nullptr) {
    return Error(Code::kInvalidArgument, "https needs the endpoints to use TLS too");
  }
  const client::HttpGet get{url, "/metrics", options.tls, options.timeout, kMaxPageBytes};
  client::HttpResponse page =
      url.tls ? client::GetOverHttp2(loop, get) : client::GetOverHttp1(loop, get);
  HOLDFAST_TRY(page.end);
  if (page.status != "200") return Error(Code::kUnavailable, "HTTP status " + Quoted(page.status));
  return std::move(page.body);
}

std::optional<double> CpuOfProcess(std::int64_t pid) {
  clockid_t clock{};
  timespec time{};
  if (!std::in_range<pid_t>(pid) || clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0 ||
      clock_gettime(clock, &time) != 0) {
    return std::nullopt;
  }
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}
}  // namespace

Result<std::vector<double>> ReadServerCpu(Loop& loop, const client::ClientOptions& options,
                                          const CpuSources& sources) {
  std::vector<double> readings;
  for (const Url& url : sources.metrics) {
    const auto page = FetchMetrics(loop, options, url);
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

double OwnCpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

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
