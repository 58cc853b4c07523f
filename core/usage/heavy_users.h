#pragma once
#include <vector>

#include "core/api/node.pb.h"
#include "core/api/reports/top.pb.h"
#include "core/base/instant.h"

namespace holdfast {
// How far back the doctor looks.
constexpr Duration kHeavyUseWindow = 10s;

// Names the users who keep making large reads, in the use of the last kHeavyUseWindow. Other calls
// are queued fairly, so a user who makes most of those is named only while others' calls are slow.
std::vector<holdfastpb::Finding> FindHeavyUsers(const holdfastpb::TopResponse& top);
}  // namespace holdfast
