#include "core/state/controllers/auto_compaction.h"

#include <gtest/gtest.h>

namespace holdfast {
namespace {
// Writes once a minute, and returns the last decision.
std::optional<Revision> AfterMinutes(int minutes, AutoCompaction compaction, Store& store) {
  std::optional<Revision> decision;
  for (int minute = 1; minute <= minutes; ++minute) {
    store.keys->Put("k", "v", kNoLease);
    store.keys->Commit();
    decision = compaction.Tick(Instant(minute * 1min), store);
  }
  return decision;
}

TEST(AutoCompactionTest, APeriodKeepsWhatWasNewestThatLongAgo) {
  Store young;
  EXPECT_EQ(AfterMinutes(10, {10min, 0}, young), std::nullopt);
  Store old;
  EXPECT_EQ(AfterMinutes(30, {10min, 0}, old), Revision(21));
}

TEST(AutoCompactionTest, ACountKeepsThatManyRevisionsAndIsNotRepeated) {
  Store store;
  AutoCompaction compaction({}, 5);
  EXPECT_EQ(AfterMinutes(30, compaction, store), Revision(26));
  ASSERT_TRUE(store.keys->Compact({}, Revision(26)).ok());
  EXPECT_EQ(compaction.Tick(Instant(1h), store), std::nullopt);
}

TEST(AutoCompactionTest, WithoutARetentionAllIsKept) {
  Store store;
  EXPECT_EQ(AfterMinutes(30, {{}, 0}, store), std::nullopt);
}
}  // namespace
}  // namespace holdfast
