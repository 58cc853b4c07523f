#pragma once
#include <optional>

#include "gateway/v2/failure.h"
#include "gateway/v2/look.h"
#include "gateway/v2/query.h"

namespace holdfast::gateway::v2 {
// Why v2 refuses this write in this state, if it does. Of several reasons it gives etcd's choice.
std::optional<Failure> Objection(const Query& query, const Sight& sight);
}  // namespace holdfast::gateway::v2
