#include "cli/bench/stats/cpu_meter.h"

#include <fmt/core.h>

#include <charconv>
#include <ctime>
#include <utility>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "core/client/http2_client.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::string_view kCpuMetric = "process_cpu_seconds_total";
constexpr std::size_t kMaxPageBytes = std::size_t{16} << 20;

// Gathers the response, from either version.
class MetricsResponse final : public client::Http2Client::Stream, public Connection::Handler {
 public:
  explicit MetricsResponse(Loop& loop) : loop_(loop) {}

  Result<std::string> Await(Duration timeout) {
    Timer timer(loop_, [this] { OnEnd(errors::kDeadlineExceeded); });
    timer.Set(Now() + timeout);
    while (!result_) loop_.Run();
    HOLDFAST_TRY(*result_);
    if (status_ != "200") return Error(Code::kUnavailable, "HTTP status " + Quoted(status_));
    return std::move(body_);
  }

 private:
  void OnHeader(std::string_view name, std::string_view value) override {
    if (name == ":status") status_ = value;
  }

  bool OnBody(std::string_view bytes) override {
    if (body_.size() <= kMaxPageBytes) {
      body_ += bytes;
    } else {
      OnEnd(Error(Code::kOutOfRange, "the page is too long"));
    }
    return true;
  }

  void OnEnd(const Status& status) override {
    if (!result_) result_ = status;
    loop_.Stop();
  }

  void OnData(std::string_view bytes) override { OnBody(bytes); }

  void OnClosed(const Error& why) override {
    if (why.code != Code::kCancelled) return OnEnd(why);
    const std::size_t blank_line = body_.find("\r\n\r\n");
    if (!body_.starts_with("HTTP/1.") || blank_line == std::string::npos) {
      return OnEnd(Error(Code::kUnavailable, "it does not speak HTTP/1"));
    }
    status_ = body_.substr(body_.find_first_of(" \r") + 1, 3);
    body_.erase(0, blank_line + 4);
    OnEnd({});
  }

  Loop& loop_;
  std::string status_;
  std::string body_;
  std::optional<Status> result_;
};

// It sends no token or password. In plain text it speaks HTTP/1.0, whose answer ends with the
// connection. With TLS it speaks HTTP/2, as that is all that a client's context offers.
Result<std::string> FetchMetrics(Loop& loop, const client::ClientOptions& options, const Url& url) {
  const auto response = std::make_shared<MetricsResponse>(loop);
  if (!url.tls) {
    const std::unique_ptr<Connection> connection = Dial(loop, url);
    connection->Start(*response, nullptr);
    connection->Write(fmt::format("GET /metrics HTTP/1.0\r\nHost: {}\r\n\r\n",
                                  url.unix_socket ? "localhost" : url.Address()));
    return response->Await(options.timeout);
  }
  if (options.tls == nullptr) {
    return Error(Code::kInvalidArgument, "https needs the endpoints to use TLS too");
  }
  client::Http2Client http2(loop, url, options.tls, options.dial_timeout);
  http2.Open(response, "GET", "/metrics", {}, kNever);
  http2.Write(*response, {}, {}, /*last=*/true);
  return response->Await(options.timeout);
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
