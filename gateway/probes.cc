#include "gateway/probes.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <map>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/base/version.h"
#include "gateway/errors.h"
#include "gateway/relay.h"
#include "gateway/text.h"

namespace holdfast::gateway {
namespace {
constexpr Duration kProbeTimeout = 3s;
constexpr std::string_view kText = "text/plain; charset=utf-8";

// The checks of /livez and /readyz, under etcd's names.
constexpr std::string_view kCorruption = "data_corruption";
constexpr std::string_view kLocalRead = "serializable_read";
constexpr std::string_view kQuorumRead = "linearizable_read";

std::vector<std::string_view> ChecksOf(std::string_view path) {
  std::vector<std::string_view> checks;
  if (path.starts_with("/livez")) checks = {kLocalRead};
  if (path.starts_with("/readyz")) checks = {kCorruption, kLocalRead, kQuorumRead};
  const std::size_t slash = path.find('/', 1);
  if (slash == std::string_view::npos)
    return path == "/livez" || path == "/readyz" ? checks : decltype(checks)();
  if (path.substr(0, slash) != "/livez" && path.substr(0, slash) != "/readyz") return {};
  std::erase_if(checks, [&](std::string_view name) { return name != path.substr(slash + 1); });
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
      exchange_.Respond(200, "text/plain; version=0.0.4; charset=utf-8",
                        RenderMetrics(backend_.counters, answer.ok() ? *answer : std::string()));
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
      const std::string problem = name == kLocalRead    ? local.problem
                                  : name == kQuorumRead ? quorum.problem
                                  : quorum.corrupt()    ? "alarm activated: CORRUPT"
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
  Subcall call_;
  std::vector<std::string_view> parameters_;
  std::vector<std::string_view> checks_;
};

class MetricsPage {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void Add(const std::string& name, const std::string& help, bool counter, double value,
           Labels labels = {}) {
    prometheus::MetricFamily& family = families_[name];
    family.name = name;
    family.help = help;
    family.type = counter ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
  }

  void AddCalls(const MethodInfo& info, const Counters::Calls& calls) {
    static constexpr const char* kShapes[] = {"unary", "server_stream", "bidi_stream"};
    const std::size_t slash = info.path.rfind('/');
    const Labels labels{{"grpc_method", std::string(info.path.substr(slash + 1))},
                        {"grpc_service", std::string(info.path.substr(1, slash - 1))},
                        {"grpc_type", kShapes[static_cast<int>(info.shape)]}};
    Add("grpc_server_started_total", "Calls begun over gRPC or etcd's JSON.", true,
        static_cast<double>(calls.started), labels);
    for (std::size_t code = 0; code < calls.by_code.size(); ++code) {
      if (calls.by_code[code] == 0 && code != 0) continue;
      Labels with_code = labels;
      with_code.insert(with_code.begin(),
                       {"grpc_code", std::string(CodeName(static_cast<Code>(code)))});
      Add("grpc_server_handled_total", "Calls ended over gRPC or etcd's JSON.", true,
          static_cast<double>(calls.by_code[code]), std::move(with_code));
    }
  }

  std::string Render() {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(all);
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};
}  // namespace

bool Health::corrupt() const {
  return std::find(alarms.begin(), alarms.end(), "CORRUPT") != alarms.end();
}

void AskHealth(Subcall& call, bool serializable, std::function<void(const Health&)> done) {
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
  const Request& request = exchange.request();
  if (request.method() != "GET" && request.method() != "HEAD") {
    exchange.AddHeader("allow", "GET, HEAD");
    RespondWithProblem(exchange, {405, "this page takes GET"});
    return nullptr;
  }
  if (request.path() != "/version") return std::make_unique<Probe>(backend, exchange);
  exchange.Respond(200, "application/json",
                   R"({"etcdserver":")" + std::string(kEtcdVersion) + R"(","etcdcluster":")" +
                       std::string(kEtcdClusterVersion) + R"(","holdfast":")" +
                       std::string(kVersion) + R"("})");
  return nullptr;
}

std::string RenderMetrics(const Counters& counters, const std::string& response) {
  MetricsPage page;
  if (holdfastpb::MetricsResponse metrics; metrics.ParseFromString(response)) {
    for (const holdfastpb::Sample& sample : metrics.samples()) {
      MetricsPage::Labels labels;
      for (const auto& label : sample.labels()) labels.push_back({label.name(), label.value()});
      page.Add(sample.name(), sample.help(), sample.counter(), sample.value(), std::move(labels));
    }
  }
  for (const MethodInfo& info : AllMethods()) {
    page.AddCalls(info, counters.calls[static_cast<std::size_t>(info.method)]);
  }
  const auto add = [&](const char* name, const char* help, std::uint64_t value) {
    page.Add(name, help, std::string_view(name).ends_with("_total"), static_cast<double>(value));
  };
  add("holdfast_http_requests_total", "Requests under /v1.", counters.plain_requests);
  add("holdfast_client_connections", "Client connections that are open.", counters.connections);
  add("holdfast_client_connections_refused_total", "Client connections beyond the limit.",
      counters.refused_connections);
  add("holdfast_client_handshakes_failed_total", "TLS handshakes with clients that failed.",
      counters.failed_handshakes);
  return page.Render();
}
}  // namespace holdfast::gateway
