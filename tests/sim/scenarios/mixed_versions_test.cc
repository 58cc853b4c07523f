// In a file of its own, as it is also built with the bug that it guards against.
#include "core/api/errors.h"
#include "core/base/version.h"
#include "tests/sim/faults/sabotage.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
using MixedVersions = Story;

// The bug may be in either version, so the majority's state must not be copied over the other.
TEST_F(MixedVersions, AStateThatDiffersRaisesTheAlarmAndIsNotRepaired) {
  Prepare(3);
  constexpr std::size_t kOdd = 2;
  // To the odd member the others seem to run another version, and so does it to them.
  network().filter = [](std::size_t from, std::size_t to, std::string& frame) {
    const std::size_t at = frame.find(kVersion);
    if ((from == kOdd || to == kOdd) && at != std::string::npos) ++frame[at];
    return true;
  };
  Start();
  cluster().invariants.compare_digests = false;
  Spoil(host(kOdd), Sabotage::kLease, "");
  const auto repaired = [&] {
    return host(kOdd).view()->repairing || host(kOdd).store().leases.all().empty();
  };
  if (Within(15s, repaired)) cluster().scheduler.Violation("a state was repaired across versions");
  const Status put = Put(0, "k", "v");
  EXPECT_TRUE(!put.ok() && put.error() == errors::kCorrupt);
}
}  // namespace
}  // namespace holdfast::sim
