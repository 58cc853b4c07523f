#pragma once
#include "core/api/node.pb.h"
#include "core/health/local_health.h"

// What a replica shows in `holdfast status`.
namespace holdfast {
// Set when the voters are laid out so that the loss of one zone stops the cluster.
std::optional<std::string> ZoneWarning(const Membership& membership);
void DescribeReplica(const Context& context, const FailureDetector& links,
                     const LocalHealth& vitals, holdfastpb::DescribeResponse& out);
}  // namespace holdfast
