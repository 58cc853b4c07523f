#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tests/sim/scheduler.h"

namespace holdfast::sim {
// Runs one seed, and adds what took effect to the counts. Returns the trace that led to a
// violation.
using SeedRunner = std::function<std::optional<std::string>(std::uint64_t seed, Counts& counts)>;

// The `main` of a simulator: PROGRAM FIRST_SEED [COUNT] [--coverage] [--keep-going].
// With --coverage it prints the counts, and fails unless each kind in `expected` took effect.
int RunSeeds(int argc, char** argv, const SeedRunner& run,
             std::span<const std::string_view> expected = {});
}  // namespace holdfast::sim
