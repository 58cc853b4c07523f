#pragma once
#include <optional>

#include "gateway/v2/failure.h"
#include "gateway/v2/path_reader.h"
#include "gateway/v2/query.h"

namespace holdfast::gateway::v2 {
// Returns the error with which v2 refuses this write in this state, if any. Of several, it returns
// the one that etcd would.
std::optional<Failure> CheckWrite(const KeysQuery& query, const PathState& state);
}  // namespace holdfast::gateway::v2
