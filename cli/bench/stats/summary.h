#pragma once
#include <string>
#include <string_view>

#include "cli/bench/stats/phase_stats.h"
#include "cli/common/output.h"

namespace holdfast::cli::bench {
// The outcome of a run, as docs/guides/benchmark.md describes it.
struct Summary {
  std::string_view workload;
  PhaseStats stats;
  Result<double> server_cpu_seconds;  // Or why it is not known.
  double own_cpu_seconds;
};

std::string RenderSummary(const Summary& summary, Format format);
}  // namespace holdfast::cli::bench
