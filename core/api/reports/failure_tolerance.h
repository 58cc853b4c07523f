#pragma once
#include <functional>

#include "core/api/node.pb.h"

// What a cluster could lose, by a description of it.
namespace holdfast {
bool Votes(const holdfastpb::MemberView& member);

// Whether, without the members that `lost` picks, some sound voter would still reach enough sound
// voters to be a majority with them. Links count as working unless either end lists them as down.
bool Survives(const holdfastpb::DescribeResponse& view,
              const std::function<bool(const holdfastpb::MemberView&)>& lost);

// Fills in the voters, the sound ones, the failures tolerated and the critical zones.
void DescribeFailureTolerance(holdfastpb::DescribeResponse& view);
}  // namespace holdfast
