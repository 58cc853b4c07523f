#include "gateway/monitoring/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "core/api/code_names.h"
#include "core/api/node.pb.h"
#include "core/api/reports/samples.h"
#include "core/api/reports/top.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/version.h"

namespace holdfast::gateway {
namespace {
namespace hf = holdfastpb;

void FillHistogram(const hf::Sample& sample, prometheus::ClientMetric::Histogram& out) {
  out.sample_sum = sample.value();
  for (int i = 0; i < sample.counts_size(); ++i) {
    out.sample_count += sample.counts(i);
    out.bucket.push_back({out.sample_count, i < sample.bounds_size()
                                                ? sample.bounds(i)
                                                : std::numeric_limits<double>::infinity()});
  }
}

std::string Render(const hf::MetricsResponse& metrics) {
  using prometheus::MetricType;
  std::map<std::string, prometheus::MetricFamily> by_name;
  for (const hf::Sample& sample : metrics.samples()) {
    prometheus::MetricFamily& family = by_name[sample.name()];
    family.name = sample.name();
    family.help = sample.help();
    family.type = !sample.counts().empty() ? MetricType::Histogram
                  : sample.counter()       ? MetricType::Counter
                                           : MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    for (const auto& label : sample.labels()) metric.label.push_back({label.name(), label.value()});
    metric.counter.value = metric.gauge.value = sample.value();
    FillHistogram(sample, metric.histogram);
  }
  std::vector<prometheus::MetricFamily> families;
  families.reserve(by_name.size());
  for (auto& [name, family] : by_name) families.push_back(std::move(family));
  return prometheus::TextSerializer().Serialize(families);
}

void MeasureCalls(const MethodInfo& info, const Counters::Calls& calls, Samples& samples) {
  static constexpr const char* kShapes[] = {"unary", "server_stream", "bidi_stream"};
  const std::size_t slash = info.path.rfind('/');
  using Label = Samples::Labels::value_type;
  const Label method{"grpc_method", info.path.substr(slash + 1)};
  const Label service{"grpc_service", info.path.substr(1, slash - 1)};
  const Label type{"grpc_type", kShapes[static_cast<int>(info.shape)]};
  samples.Counter("grpc_server_started_total", "Calls begun over gRPC or etcd's JSON.",
                  calls.started, {method, service, type});
  for (std::size_t code = 0; code < calls.by_code.size(); ++code) {
    if (calls.by_code[code] == 0 && code != 0) continue;
    samples.Counter("grpc_server_handled_total", "Calls ended over gRPC or etcd's JSON.",
                    calls.by_code[code],
                    {{"grpc_code", CodeName(static_cast<Code>(code))}, method, service, type});
  }
  // Most methods are never called, and would make up most of the page.
  if (calls.started == 0) return;
  samples.Counter("grpc_server_msg_received_total", "Messages from clients.", calls.received,
                  {method, service, type});
  samples.Counter("grpc_server_msg_sent_total", "Messages to clients.", calls.sent,
                  {method, service, type});
  if (info.shape != CallShape::kUnary) return;
  const std::vector<std::uint64_t> counts(calls.by_time.begin(), calls.by_time.end());
  samples.Histogram("grpc_server_handling_seconds", "From a call's headers to its end.",
                    kCallTimeBounds, counts, Duration(std::uint64_t{calls.microseconds}),
                    {method, service, type});
}
}  // namespace

std::string RenderMetrics(const Counters& counters, const std::string& response) {
  hf::MetricsResponse metrics;
  if (!metrics.ParseFromString(response)) metrics.Clear();
  Samples samples(metrics);
  for (const MethodInfo& info : AllMethods())
    MeasureCalls(info, counters.calls[static_cast<std::size_t>(info.method)], samples);
  samples.Counter("etcd_network_client_grpc_received_bytes_total",
                  "Bytes of messages from clients, over gRPC or etcd's JSON.",
                  counters.received_bytes);
  samples.Counter("etcd_network_client_grpc_sent_bytes_total",
                  "Bytes of messages to clients, over gRPC or etcd's JSON.", counters.sent_bytes);
  samples.Gauge("holdfast_build_info", "The program's version.", 1, {{"version", kVersion}});
  samples.Counter("holdfast_http_requests_total", "Requests under /v1.", counters.v1_requests);
  samples.Gauge("holdfast_client_connections", "Client connections that are open.",
                counters.connections);
  samples.Counter("holdfast_client_connections_refused_total",
                  "Client connections beyond the limit.", counters.refused_connections);
  samples.Counter("holdfast_client_handshakes_failed_total",
                  "TLS handshakes with clients that failed.", counters.failed_handshakes);
  MeasureProcess(samples);
  return Render(metrics);
}

void TenantMetrics::Add(const hf::TenantListResponse& list) {
  hf::MetricsResponse metrics;
  Samples samples(metrics);
  for (const hf::Tenant& tenant : list.tenants()) {
    const auto add = [&](std::string_view resource, std::int64_t used, std::int64_t limit) {
      const Samples::Labels labels{{"resource", resource}, {"tenant", tenant.name()}};
      samples.Gauge("holdfast_tenant_used", "What the tenant holds.", used, labels);
      if (limit > 0) samples.Gauge("holdfast_tenant_quota", "What it may hold.", limit, labels);
    };
    add("bytes", tenant.used_bytes(), tenant.max_bytes());
    add("keys", tenant.used_keys(), tenant.max_keys());
    add("leases", tenant.used_leases(), tenant.max_leases());
    samples.Gauge("holdfast_tenant_history_bytes", "Memory that compacting its keys would free.",
                  tenant.history_bytes(), {{"tenant", tenant.name()}});
  }
  Append(metrics);
}

// Each member has its own series, so that a restart is a reset that Prometheus can see.
void TenantMetrics::Add(const hf::TopResponse& top) {
  hf::MetricsResponse metrics;
  Samples samples(metrics);
  for (const hf::UsageSource& member : top.members()) {
    samples.Gauge("holdfast_tenant_calls_reported", "Whether the member's counts are on this page.",
                  member.problem().empty(), {{"member", member.name()}});
  }
  for (const hf::UsageRow& use : top.tenants()) {
    if (!use.tenant()) continue;
    const Samples::Labels labels{{"member", use.member()}, {"tenant", use.user()}};
    const auto count = [&](const std::string& name, std::string_view help, auto value) {
      samples.Counter("holdfast_tenant_" + name + "_total", help, value, labels);
    };
    count("calls", "Calls at the member and its proxies.", use.calls());
    count("refusals", "Calls that were denied, over a quota, or too many.", use.refusals());
    count("slow_calls", "Calls that were slow.", use.slow_calls());
    count("received_bytes", "Bytes of requests.", use.received_bytes());
    count("sent_bytes", "Bytes of answers and events.", use.sent_bytes());
    count("call_seconds", "Time from arrival to answer.", ToSeconds(Duration(use.time_us())));
    count("reading_seconds", "Time spent reading keys.", ToSeconds(Duration(use.reading_us())));
    samples.Gauge("holdfast_tenant_watches", "Open watches.", use.watches(), labels);
  }
  Append(metrics);
}

void TenantMetrics::Append(const hf::MetricsResponse& metrics) {
  const std::string text = Render(metrics);
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t lines = text.find('\n', text.find("# TYPE ", start)) + 1;
    const std::size_t end = std::min(text.find("\n# HELP ", lines), text.size() - 1) + 1;
    lines_[text.substr(start, lines - start)].append(text, lines, end - lines);
    start = end;
  }
}

std::string TenantMetrics::Text() const {
  std::string text;
  for (const auto& [comments, lines] : lines_) text.append(comments).append(lines);
  return text;
}
}  // namespace holdfast::gateway
