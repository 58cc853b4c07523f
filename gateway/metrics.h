#pragma once
#include <array>
#include <string>
#include <string_view>

#include "core/base/instant.h"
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
// Of Counters::Calls::by_time, as etcd has them. The last count is of what took longer.
constexpr std::array<Duration, 11> kCallTimeBounds{5ms,   10ms, 25ms,   50ms, 100ms, 250ms,
                                                   500ms, 1s,   2500ms, 5s,   10s};

// For /metrics: an encoded holdfastpb.MetricsResponse, the gateway's counters, and this process.
std::string RenderMetrics(const Counters& counters, const std::string& response);
// For /v1/metrics.
std::string RenderTenantMetrics(const holdfastpb::TenantListResponse& list);

// The process_* figures that Prometheus's own libraries give. One that cannot be read is left out.
void MeasureProcess(Samples& samples);
}  // namespace holdfast::gateway
