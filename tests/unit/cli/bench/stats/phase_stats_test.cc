#include "cli/bench/stats/phase_stats.h"

#include <gtest/gtest.h>

#include "core/api/errors.h"

namespace holdfast::cli::bench {
namespace {
TEST(TallyTest, TimeoutsAreTimedAndQuickRefusalsAreNot) {
  Tally tally;
  Tally::Operation& put = tally.requests["put"];
  tally.Count(put, 2ms, {});
  tally.Count(put, 1us, errors::kTooManyRequests);
  tally.Count(put, 5s, errors::kDeadlineExceeded);
  EXPECT_EQ(put.done, 1);
  EXPECT_EQ(put.failed, 2);
  EXPECT_GE(put.times.Quantile(0), 2ms);
  EXPECT_EQ(put.times.longest(), 5s);
}

TEST(TallyTest, EveryErrorIsCountedThoughMessagesAreBounded) {
  Tally tally;
  for (int i = 0; i < 100; ++i) tally.CountError({Code::kUnknown, std::to_string(i)});
  EXPECT_EQ(tally.errors.size(), Tally::kMaxMessages + 1);
  EXPECT_EQ(tally.errors["other errors"], 100 - Tally::kMaxMessages);
  EXPECT_EQ(tally.error_count, 100);
}
}  // namespace
}  // namespace holdfast::cli::bench
