#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tests/sim/scheduler.h"

namespace holdfast::sim {
// One whole run: a cluster, a workload and faults, all drawn from the seed. Returns the trace that
// led to a violation, or nothing if all was well.
std::optional<std::string> Simulate(std::uint64_t seed, Counts& counts);

// The kinds of operation and fault that must each take effect within a few hundred seeds.
std::span<const std::string_view> ExpectedEffects();
}  // namespace holdfast::sim
