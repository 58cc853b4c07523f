#include "cli/client/boot_timer.h"

#include <gtest/gtest.h>

#include "tests/unit/core/io/loop_support.h"

namespace holdfast::cli {
namespace {
TEST(BootTimerTest, ItFiresOnceItsTimeHasPassedInASuspend) {
  Loop loop;
  BootTime now;
  int readings = 0;
  bool fired = false;
  const auto clock = [&] {
    ++readings;
    return now;
  };
  const auto fire = [&] { fired = true; };
  BootTimer timer(loop, fire, clock);
  timer.Set(now + 1h);
  ASSERT_TRUE(RunUntil(loop, [&] { return readings > 1; }));
  EXPECT_FALSE(fired);
  now += 1h;
  EXPECT_TRUE(RunUntil(loop, [&] { return fired; }));
}
}  // namespace
}  // namespace holdfast::cli
