#pragma once
#include "core/member/consensus.h"
#include "core/member/health/vitals.h"

// What a replica shows at /metrics.
namespace holdfast {
struct Tallies {
  std::uint64_t leader_changes = 0;
  std::uint64_t snapshots_saved = 0;
  std::uint64_t snapshots_installed = 0;
  std::uint64_t proposals_pending = 0;
  std::uint64_t reads_pending = 0;
};

void MeasureReplica(const Context& context, const Links& links, const Vitals& vitals,
                    const Tallies& tallies, holdfastpb::MetricsResponse& out);
}  // namespace holdfast
