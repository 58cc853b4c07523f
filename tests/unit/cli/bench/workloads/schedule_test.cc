#include "cli/bench/workloads/schedule.h"

#include <gtest/gtest.h>

namespace holdfast::cli::bench {
namespace {
TEST(ScheduleTest, AtAFixedRateAStallDelaysNoDueTime) {
  Schedule schedule({.duration = 1s, .rate = 4}, Instant(10s));
  // The generator comes back long after the end, and still owes all four.
  for (const Duration due : {10'000ms, 10'250ms, 10'500ms, 10'750ms}) {
    EXPECT_EQ(schedule.Due(Instant(60s)), Instant(due));
    schedule.Advance();
  }
  EXPECT_EQ(schedule.Due(Instant(60s)), kNever);
}

TEST(ScheduleTest, AClosedLoopEndsAtTheFirstLimit) {
  Schedule schedule({.requests = 1, .duration = 1s}, Instant(10s));
  EXPECT_EQ(schedule.Due(Instant(10'500ms)), Instant(10'500ms));
  EXPECT_EQ(schedule.Due(Instant(11s)), kNever);
  schedule.Advance();
  EXPECT_EQ(schedule.Due(Instant(10'500ms)), kNever);
}
}  // namespace
}  // namespace holdfast::cli::bench
