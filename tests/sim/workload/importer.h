#pragma once
#include <optional>

#include "tests/sim/checks/ledger.h"
#include "tests/sim/cluster.h"

namespace holdfast::sim {
// The history of an etcd: some keys, and then a few revisions.
Ledger DrawSource(Random& random);

// Begins or resumes an import, as `holdfast import` does: it copies the keys in pages, replays
// later revisions and cuts over, and after any error asks where the import stands. It runs the
// scheduler, and returns the history that the cluster must then have, or nothing if `limit` was too
// short.
std::optional<Ledger> RunImport(Cluster& cluster, const Ledger& source, Duration limit);
}  // namespace holdfast::sim
