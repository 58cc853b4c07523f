#pragma once
#include <optional>

#include "core/state/store/store.h"

namespace holdfast {
// Decides when leases, sessions and tokens expire. Returns the cut-off of the Op::kExpire that the
// leader should propose at `now`, or nothing if none is due. ApplyExpire then removes them.
std::optional<ClusterTime> ExpiryCutoff(const Store& store, ClusterTime now);
}  // namespace holdfast
