#pragma once
#include <string>
#include <string_view>

#include "gateway/counters.h"

namespace holdfastpb {
class TenantListResponse;
}  // namespace holdfastpb

namespace holdfast {
class Samples;
}  // namespace holdfast

// Pages in Prometheus's text format.
namespace holdfast::gateway {
constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// For /metrics: an encoded holdfastpb.MetricsResponse, the gateway's counters, and this process.
std::string RenderMetrics(const Counters& counters, const std::string& response);
// For /v1/metrics.
std::string RenderTenantMetrics(const holdfastpb::TenantListResponse& list);

// The process_* figures that Prometheus's own libraries give. One that cannot be read is left out.
void MeasureProcess(Samples& samples);
}  // namespace holdfast::gateway
