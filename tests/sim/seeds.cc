#include "tests/sim/seeds.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <csignal>
#include <cstdio>
#include <vector>

namespace holdfast::sim {
namespace {
const char* program = "";
std::uint64_t current_seed = 0;

void PrintReplay() {
  fmt::print("seed {0} failed; replay it with: HOLDFAST_SIM_TRACE=1 {1} {0}\n", current_seed,
             program);
  std::fflush(stdout);
}

bool CheckCoverage(const Counts& counts, std::span<const std::string_view> expected) {
  for (const auto& [kind, count] : counts) fmt::print("{:10} {}\n", count, kind);
  bool covered = true;
  for (const std::string_view kind : expected) {
    if (counts.contains(kind)) continue;
    fmt::print("no seed had this take effect: {}\n", kind);
    covered = false;
  }
  return covered;
}
}  // namespace

int RunSeeds(int argc, char** argv, const SeedRunner& run,
             std::span<const std::string_view> expected) {
  program = argv[0];
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool coverage = std::erase(arguments, "--coverage") > 0;
  const bool keep_going = std::erase(arguments, "--keep-going") > 0;
  std::uint64_t first = 0;
  std::uint64_t count = 1;
  if (arguments.empty() || arguments.size() > 2 || !absl::SimpleAtoi(arguments[0], &first) ||
      (arguments.size() == 2 && !absl::SimpleAtoi(arguments[1], &count))) {
    fmt::print(stderr, "usage: {} FIRST_SEED [COUNT] [--coverage] [--keep-going]\n", program);
    return 2;
  }
  std::signal(SIGABRT, [](int /*signal*/) { PrintReplay(); });
  Counts counts;
  std::uint64_t failures = 0;
  for (current_seed = first; current_seed - first < count; ++current_seed) {
    const std::optional<std::string> failure = run(current_seed, counts);
    if (!failure) continue;
    fmt::print("{}", *failure);
    PrintReplay();
    if (!keep_going) return 1;
    ++failures;
  }
  const bool covered = !coverage || CheckCoverage(counts, expected);
  fmt::print("{} seeds from {} ran, {} with a violation\n", count, first, failures);
  return covered && failures == 0 ? 0 : 1;
}
}  // namespace holdfast::sim
