#pragma once
#include <map>
#include <string>
#include <string_view>

#include "gateway/common/counters.h"

namespace holdfastpb {
class MetricsResponse;
class TenantListResponse;
class TopResponse;
}  // namespace holdfastpb

namespace holdfast {
class Samples;
}  // namespace holdfast

// Pages in Prometheus's text format.
namespace holdfast::gateway {
constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// Renders /metrics from the counters, an encoded holdfastpb.MetricsResponse and MeasureProcess.
std::string RenderMetrics(const Counters& counters, const std::string& response);

// Renders /v1/metrics, some tenants at a time. The format keeps each metric's lines together, so
// none can be sent before the last tenant is known.
class TenantMetrics {
 public:
  void Add(const holdfastpb::TenantListResponse& list);
  // Takes totals, and leaves out the users that are not tenants.
  void Add(const holdfastpb::TopResponse& top);
  [[nodiscard]] std::string Text() const;

 private:
  void Append(const holdfastpb::MetricsResponse& metrics);

  std::map<std::string, std::string> lines_;  // By the comments that introduce their metric.
};

// Adds the process_* metrics of Prometheus's client libraries, leaving out any that cannot be read.
void MeasureProcess(Samples& samples);
}  // namespace holdfast::gateway
