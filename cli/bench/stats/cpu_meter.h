#pragma once
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/client/client.h"

namespace holdfast::cli::bench {
// Where to learn how much processor time the servers have used.
struct CpuSources {
  std::vector<Url> metrics;        // Each serves process_cpu_seconds_total at /metrics.
  std::vector<std::int64_t> pids;  // On this machine.
};

// Returns the seconds of each source, in order. It runs the loop, so no callback may call it.
Result<std::vector<double>> ReadServerCpu(Loop& loop, const client::ClientOptions& options,
                                          const CpuSources& sources);
// The sum of what each used between two readings. Fails if one has started again.
Result<double> CpuBetween(const std::vector<double>& before, const std::vector<double>& after);
double OwnCpuSeconds();

// The sample without labels that a page in Prometheus's text format has for `name`.
std::optional<double> FindSample(std::string_view page, std::string_view name);
}  // namespace holdfast::cli::bench
