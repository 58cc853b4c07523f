#include "cli/bench/workloads/data_set.h"

#include <gtest/gtest.h>

#include <set>

namespace holdfast::cli::bench {
namespace {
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
  const DataSet data({.root = "b/", .keys = 100'000, .min_bytes = 100, .max_bytes = 100'000});
  std::multiset<std::size_t> sizes;
  for (int i = 0; i < 100'000; ++i) sizes.insert(data.Value(i).size());
  EXPECT_EQ(*sizes.begin(), 100);
  EXPECT_LE(*sizes.rbegin(), 100'000);
  EXPECT_NEAR(std::distance(sizes.lower_bound(1000), sizes.end()), 9900, 400);
  EXPECT_NEAR(std::distance(sizes.lower_bound(10'000), sizes.end()), 900, 120);
}
}  // namespace
}  // namespace holdfast::cli::bench
