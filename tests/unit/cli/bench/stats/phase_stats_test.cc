#include "cli/bench/stats/phase_stats.h"

#include <gtest/gtest.h>

#include "core/api/errors.h"

namespace holdfast::cli::bench {
namespace {
TEST(PhaseStatsTest, TimeoutsAreTimedAndQuickRefusalsAreNot) {
  PhaseStats stats;
  PhaseStats::Operation& put = stats.requests["put"];
  stats.Count(put, 2ms, {});
  stats.Count(put, 1us, errors::kTooManyRequests);
  stats.Count(put, 5s, errors::kDeadlineExceeded);
  EXPECT_EQ(put.done, 1);
  EXPECT_EQ(put.failed, 2);
  EXPECT_GE(put.times.Quantile(0), 2ms);
  EXPECT_EQ(put.times.longest(), 5s);
}

TEST(PhaseStatsTest, EveryErrorIsCountedThoughMessagesAreBounded) {
  PhaseStats stats;
  for (int i = 0; i < 100; ++i) stats.CountError({Code::kUnknown, std::to_string(i)});
  EXPECT_EQ(stats.errors.size(), PhaseStats::kMaxMessages + 1);
  EXPECT_EQ(stats.errors["other errors"], 100 - PhaseStats::kMaxMessages);
  EXPECT_EQ(stats.error_count, 100);
}
}  // namespace
}  // namespace holdfast::cli::bench
