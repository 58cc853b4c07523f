#pragma once
#include <cstdint>
#include <optional>

#include "tests/sim/checks/ledger.h"
#include "tests/sim/cluster.h"
#include "tests/sim/workload/workload.h"

// The cluster is destroyed, and the operator makes another from what is left. Each function runs
// the scheduler until that one is up, checks its keys, and returns the start of its history. Its
// revisions must be above `handed_out`, so that no fencing token comes round again.
namespace holdfast::sim {
// `source` is the history of the cluster that the backup was saved from.
std::optional<Ledger> RestoreFromBackup(Cluster& cluster, const Backup& backup,
                                        const Ledger& source, std::int64_t handed_out);

// A voter whose directory can be recovered, if there is one.
std::optional<std::size_t> ChooseSurvivor(Cluster& cluster);
std::optional<Ledger> RecoverFromSurvivor(Cluster& cluster, std::size_t survivor,
                                          const Workload& old);
// At the end of a run: each member of the old cluster returns in turn, and must give way.
void ReturnOldMembers(Cluster& cluster, std::size_t survivor);
}  // namespace holdfast::sim
