// In a file of its own, as it is also built with the bug that it guards against.
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
using Wiping = Story;

TEST_F(Wiping, AMemberThatHasForgottenAWriteCannotHelpToElectOneThatNeverHadIt) {
  Begin(3);
  const std::size_t holder = leader(), wiped = follower(1), behind = follower(2);
  Isolate(behind);
  ASSERT_TRUE(Put(holder, "k", "acknowledged").ok());
  host(holder).Kill();
  host(wiped).Kill();
  host(wiped).disk.Wipe();
  // Or it would remember how far the wiped disk had come, which is a second line of defence.
  host(behind).Kill();
  host(behind).Start();
  network().Heal();
  host(wiped).Start();
  Pass(20s);
  ASSERT_FALSE(cluster().leader());
  host(holder).Start();
  ASSERT_TRUE(Within(20s, [&] { return cluster().Votes(wiped); }));
  EXPECT_EQ(Get(wiped, "k"), "acknowledged");
}
}  // namespace holdfast::sim
