#pragma once
#include "core/api/node.pb.h"
#include "core/health/local_health.h"

// What a replica shows at /metrics.
namespace holdfast {
struct Tallies {
  std::uint64_t leader_changes = 0;
  std::uint64_t snapshots_saved = 0;
  std::uint64_t snapshots_installed = 0;
  std::uint64_t proposals_pending = 0;
  std::uint64_t reads_pending = 0;
  std::uint64_t backups_failed = 0;
  Duration newest_backup{};  // Since 1970.
};

void MeasureReplica(const Context& context, const FailureDetector& links, const LocalHealth& vitals,
                    const Tallies& tallies, holdfastpb::MetricsResponse& out);
}  // namespace holdfast
