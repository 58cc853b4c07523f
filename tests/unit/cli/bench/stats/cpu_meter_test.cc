#include "cli/bench/stats/cpu_meter.h"

#include <gtest/gtest.h>

namespace holdfast::cli::bench {
namespace {
TEST(CpuMeterTest, ReadsOnlyTheSampleThatWasNamed) {
  EXPECT_EQ(FindSample("# HELP cpu 1\ncpu_more 2\ncpu{a=\"b\"} 3\ncpu 4.5e+01\n", "cpu"), 45);
  EXPECT_EQ(FindSample("cpu\ncpu soon\n", "cpu"), std::nullopt);
}

TEST(CpuMeterTest, ARestartIsNotTakenForASaving) {
  EXPECT_EQ(CpuBetween({1, 5}, {4, 6}).value(), 4);
  EXPECT_FALSE(CpuBetween({1, 5}, {40, 1}).ok());
}
}  // namespace
}  // namespace holdfast::cli::bench
