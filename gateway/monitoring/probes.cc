#include "gateway/monitoring/probes.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/base/text.h"
#include "core/base/version.h"
#include "gateway/monitoring/metrics.h"

namespace holdfast::gateway {
namespace {
constexpr Duration kProbeTimeout = 3s;
constexpr std::string_view kText = "text/plain; charset=utf-8";

// The checks of /livez and /readyz, under etcd's names.
constexpr std::string_view kCorruption = "data_corruption";
constexpr std::string_view kLocalRead = "serializable_read";
constexpr std::string_view kQuorumRead = "linearizable_read";
constexpr std::string_view kCertificate = "certificate";  // Ours, and only with TLS.

std::vector<std::string_view> ChecksOf(std::string_view path) {
  const std::size_t slash = path.find('/', 1);
  std::vector<std::string_view> checks;
  if (path.substr(0, slash) == "/livez") checks = {kLocalRead};
  if (path.substr(0, slash) == "/readyz") checks = {kCorruption, kLocalRead, kQuorumRead};
  if (slash != std::string_view::npos) {
    std::erase_if(checks, [&](std::string_view name) { return name != path.substr(slash + 1); });
  }
  return checks;
}

class Probe final : public Responder {
 public:
  Probe(const Backend& backend, Exchange& exchange)
      : backend_(backend),
        exchange_(exchange),
        call_(backend, CallerOf(exchange)),
        parameters_(SplitList(exchange.request().query(), '&')) {
    const std::string_view path = exchange.request().path();
    if (path == "/metrics") {
      Metrics();
    } else if (path == "/health") {
      AskHealth(call_, Given("serializable=true"),
                [this](const Health& health) { Report(health); });
    } else {
      checks_ = ChecksOf(path);
      if (path == "/readyz" && backend.options.certificate_problem) checks_.push_back(kCertificate);
      std::erase_if(checks_, [this](std::string_view name) { return Excluded(name); });
      RunChecks();
    }
  }

 private:
  [[nodiscard]] bool Given(std::string_view parameter) const {
    return std::find(parameters_.begin(), parameters_.end(), parameter) != parameters_.end();
  }
  [[nodiscard]] bool Excluded(std::string_view name) const {
    return Given("exclude=" + std::string(name));
  }

  // The gateway's own counters are worth having when the Service does not answer.
  void Metrics() {
    const auto render = [this](const Result<std::string>& answer) {
      exchange_.Respond(
          200, kMetricsType,
          RenderMetrics(backend_.counters.Total(), answer.ok() ? *answer : std::string()));
    };
    call_.Ask(Method::kMetrics, {}, render, kProbeTimeout);
  }

  void Report(const Health& health) {
    std::string reason = health.problem;
    for (const std::string& alarm : health.alarms) {
      if (!Excluded(alarm)) reason = "ALARM " + alarm;
    }
    std::string body =
        reason.empty() ? R"({"health":"true","reason":)" : R"({"health":"false","reason":)";
    AppendJsonString(body, reason);
    exchange_.Respond(reason.empty() ? 200 : 503, "application/json", body + "}");
  }

  void RunChecks() {
    AskHealth(call_, true, [this](const Health& local) {
      if (std::find(checks_.begin(), checks_.end(), kQuorumRead) == checks_.end()) {
        return ListChecks(local, local);
      }
      AskHealth(call_, false, [this, local](const Health& quorum) { ListChecks(local, quorum); });
    });
  }

  void ListChecks(const Health& local, const Health& quorum) {
    std::string lines;
    bool passed = true;
    for (const std::string_view name : checks_) {
      const std::string problem = name == kLocalRead     ? local.problem
                                  : name == kCertificate ? backend_.options.certificate_problem()
                                  : name == kQuorumRead  ? quorum.problem
                                  : quorum.corrupt()     ? "alarm activated: CORRUPT"
                                                         : "";
      passed &= problem.empty();
      lines.append(problem.empty() ? "[+]" : "[-]").append(name);
      lines += problem.empty() ? " ok\n" : " failed: " + problem + "\n";
    }
    const bool verbose =
        std::any_of(parameters_.begin(), parameters_.end(),
                    [](std::string_view p) { return p.substr(0, p.find('=')) == "verbose"; });
    exchange_.Respond(passed ? 200 : 503, kText,
                      !passed   ? lines
                      : verbose ? lines + "ok\n"
                                : "ok\n");
  }

  const Backend& backend_;
  Exchange& exchange_;
  ServiceClient call_;
  std::vector<std::string_view> parameters_;
  std::vector<std::string_view> checks_;
};
}  // namespace

bool Health::corrupt() const {
  return std::find(alarms.begin(), alarms.end(), "CORRUPT") != alarms.end();
}

void AskHealth(ServiceClient& call, bool serializable, std::function<void(const Health&)> done) {
  holdfastpb::HealthRequest request;
  request.set_serializable(serializable);
  call.Ask<holdfastpb::HealthResponse>(
      Method::kHealth, request,
      [done = std::move(done)](const Result<holdfastpb::HealthResponse>& answer) {
        if (answer.ok())
          return done({answer->problem(), {answer->alarms().begin(), answer->alarms().end()}});
        const Error& error = answer.error();
        done({error == errors::kNoLeader ? "RAFT NO LEADER" : "RANGE ERROR:" + error.message, {}});
      },
      kProbeTimeout);
}

bool IsProbe(std::string_view path) {
  return path == "/version" || path == "/health" || path == "/metrics" || !ChecksOf(path).empty();
}

std::unique_ptr<Responder> RouteProbe(const Backend& backend, Exchange& exchange) {
  if (exchange.request().path() != "/version") return std::make_unique<Probe>(backend, exchange);
  exchange.Respond(200, "application/json",
                   fmt::format(R"({{"etcdserver":"{}","etcdcluster":"{}","holdfast":"{}"}})",
                               kEtcdVersion, kEtcdClusterVersion, kVersion));
  return nullptr;
}
}  // namespace holdfast::gateway
