#pragma once
#include "core/member/consensus.h"
#include "core/member/health/vitals.h"

// What a replica shows in `holdfast status` and in its metrics.
namespace holdfast {
struct Tallies {
  std::uint64_t leader_changes = 0;
  std::uint64_t snapshots_saved = 0;
  std::uint64_t snapshots_installed = 0;
  std::uint64_t proposals_pending = 0;
  std::uint64_t reads_pending = 0;
};

// Set when one zone holds a majority of several voters.
std::optional<std::string> ZoneWarning(const Membership& membership);
void DescribeReplica(const Context& context, const Links& links, const Vitals& vitals,
                     holdfastpb::DescribeResponse& out);
void MeasureReplica(const Context& context, const Links& links, const Vitals& vitals,
                    const Tallies& tallies, holdfastpb::MetricsResponse& out);
}  // namespace holdfast
