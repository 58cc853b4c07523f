#pragma once
#include "core/diagnostics/describe.h"

// What a replica shows at /metrics.
namespace holdfast {
struct ReplicaCounters {
  std::uint64_t leader_changes = 0;
  std::uint64_t backups_failed = 0;
  Duration newest_backup{};  // Since 1970.
};

void MeasureReplica(const ReplicaView& replica, const ReplicaCounters& counters,
                    holdfastpb::MetricsResponse& out);
}  // namespace holdfast
