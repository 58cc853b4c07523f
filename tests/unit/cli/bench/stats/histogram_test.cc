#include "cli/bench/stats/histogram.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/base/random.h"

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
}  // namespace
}  // namespace holdfast::cli::bench
