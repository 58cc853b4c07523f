// simulate FIRST [COUNT]: runs the random-fault simulation for each seed, and stops at a failure.
#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "core/base/check.h"
#include "tests/sim/chaos.h"

namespace {
std::uint64_t current_seed = 0;

void PrintReplay() {
  fmt::print("seed {0} failed; replay it with: HOLDFAST_SIM_TRACE=1 simulate {0}\n", current_seed);
  std::fflush(stdout);
}
}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fmt::print(stderr, "usage: simulate FIRST_SEED [COUNT]\n");
    return 2;
  }
  const std::uint64_t first = std::stoull(argv[1]);
  const std::uint64_t count = argc == 3 ? std::stoull(argv[2]) : 1;
  holdfast::SetCheckFailureHook(PrintReplay);
  for (current_seed = first; current_seed < first + count; ++current_seed) {
    if (const auto failure = holdfast::sim::RunChaos(current_seed)) {
      fmt::print("{}", *failure);
      PrintReplay();
      return 1;
    }
  }
  fmt::print("{} seeds ran with no violation\n", count);
  return 0;
}
