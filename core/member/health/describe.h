#pragma once
#include "core/member/consensus.h"
#include "core/member/health/vitals.h"

// What a replica shows in `holdfast status`.
namespace holdfast {
// Set when the voters are laid out so that the loss of one zone stops the cluster.
std::optional<std::string> ZoneWarning(const Membership& membership);
void DescribeReplica(const Context& context, const Links& links, const Vitals& vitals,
                     holdfastpb::DescribeResponse& out);
}  // namespace holdfast
