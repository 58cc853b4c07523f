#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "cli/bench/cpu_meter.h"
#include "cli/bench/data_set.h"
#include "cli/bench/schedule.h"
#include "cli/bench/tally.h"
#include "core/api/errors.h"

namespace holdfast::cli::bench {
namespace {
TEST(HistogramTest, SmallTimesAreExact) {
  Histogram histogram;
  EXPECT_EQ(histogram.Quantile(0.99), 0us);
  for (int time = 1; time <= 200; ++time) histogram.Add(Duration(time));
  EXPECT_EQ(histogram.Quantile(0), 1us);
  EXPECT_EQ(histogram.Quantile(0.5), 100us);
  EXPECT_EQ(histogram.Quantile(0.99), 198us);
  EXPECT_EQ(histogram.Quantile(1), 200us);
}

TEST(HistogramTest, AQuantileIsNeverLowAndUnderOnePercentHigh) {
  Random random(1);
  Histogram histogram;
  std::vector<Duration> times;
  for (int i = 0; i < 1000; ++i) {
    histogram.Add(times.emplace_back(random.Next() >> (20 + random.Below(44))));
  }
  std::sort(times.begin(), times.end());
  for (int rank = 1; rank <= 1000; ++rank) {
    const Duration exact = times[rank - 1];
    EXPECT_GE(histogram.Quantile(rank / 1000.0), exact);
    EXPECT_LE(histogram.Quantile(rank / 1000.0), exact + exact / 100);
  }
}

TEST(HistogramTest, OneStallShowsOnlyInTheQuantilesThatReachIt) {
  Histogram quick;
  for (int i = 0; i < 999; ++i) quick.Add(100us);
  Histogram stalled;
  stalled.Add(7s);
  quick.Merge(stalled);
  EXPECT_EQ(quick.count(), 1000);
  EXPECT_EQ(quick.Quantile(0.999), 100us);
  EXPECT_EQ(quick.Quantile(0.9991), 7s);
  EXPECT_EQ(quick.longest(), 7s);
}

TEST(HistogramTest, TakesTheExtremes) {
  Histogram histogram;
  histogram.Add(-1s);
  histogram.Add(Duration::max());
  EXPECT_EQ(histogram.Quantile(0.5), 0us);
  EXPECT_EQ(histogram.Quantile(1), Duration::max());
}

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

TEST(DataSetTest, KeysAreDistinctAndSpreadOverTheSlices) {
  const DataSet data({.root = "b/", .keys = 7000});
  std::set<std::string> keys;
  for (int i = 0; i < 7000; ++i) keys.insert(data.Key(i));
  std::int64_t covered = 0;
  for (int part = 0; part < 7; ++part) {
    const KeyRange slice = data.Slice(part, 7);
    EXPECT_TRUE(KeyRange::WithPrefix("b/").Covers(slice));
    const auto count = std::distance(keys.lower_bound(slice.begin), keys.lower_bound(slice.end));
    EXPECT_NEAR(count, 1000, 10);
    covered += count;
  }
  EXPECT_EQ(covered, 7000);
}

TEST(DataSetTest, SkewSendsHalfOfThePicksToOneKeyInAThousand) {
  for (const bool skewed : {false, true}) {
    const DataSet data({.root = "b/", .keys = 1'000'000, .skewed = skewed});
    Random random(1);
    int hot = 0;
    for (int i = 0; i < 10'000; ++i) {
      const std::int64_t number = data.Pick(random);
      ASSERT_TRUE(number >= 0 && number < 1'000'000);
      hot += number < 1000 ? 1 : 0;
    }
    EXPECT_NEAR(hot, skewed ? 4800 : 10, 200);
  }
}

TEST(DataSetTest, ValuesTenTimesAsLargeAreTenTimesAsRare) {
  const DataSet data({.root = "b/", .keys = 100'000, .least_bytes = 100, .most_bytes = 100'000});
  std::multiset<std::size_t> sizes;
  for (int i = 0; i < 100'000; ++i) sizes.insert(data.Value(i).size());
  EXPECT_EQ(*sizes.begin(), 100);
  EXPECT_LE(*sizes.rbegin(), 100'000);
  EXPECT_NEAR(std::distance(sizes.lower_bound(1000), sizes.end()), 9900, 400);
  EXPECT_NEAR(std::distance(sizes.lower_bound(10'000), sizes.end()), 900, 120);
}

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
