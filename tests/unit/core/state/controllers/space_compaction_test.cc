#include "core/state/controllers/space_compaction.h"

#include <gtest/gtest.h>

namespace holdfast {
namespace {
using enum SpaceCompaction::Decision::Kind;

class SpaceCompactionTest : public testing::Test {
 protected:
  SpaceCompactionTest() { store_.access.PutTenant("a", {"a/", false, {}}); }

  // Each version takes 1000 bytes.
  void Overwrite(const std::string& key, int times) {
    while (times-- > 0) {
      store_.keys->Put(key, std::string(1000 - Totals::kOverhead - key.size(), 'v'), kNoLease);
      store_.keys->Commit();
    }
  }
  SpaceCompaction::Decision Step(std::int64_t incoming) {
    return compaction_.Step(store_, store_.bytes(), incoming);
  }

  Store store_;
  SpaceCompaction compaction_;
};

TEST_F(SpaceCompactionTest, TakesTheOldestOfTheLargestHistoryAndASixteenthOfTheQuotaMore) {
  Overwrite("k", 10);
  Overwrite("a/k", 149);
  const auto decision = Step(2000);
  EXPECT_EQ(decision.kind, kCompact);
  EXPECT_EQ(decision.tenant, "a");
  EXPECT_EQ(decision.revision, Revision(12 + 12));
}

TEST_F(SpaceCompactionTest, ATenantWithSeveralPrefixesIsOneOwner) {
  store_.access.PutTenant("a", {"a/", false, {}, {"0/", "z/"}});
  Overwrite("0/k", 41);
  Overwrite("z/k", 41);
  Overwrite("k", 61);
  const auto decision = Step(2000);
  EXPECT_EQ(decision.tenant, "a");
  EXPECT_EQ(decision.prefix, "a/");
  EXPECT_EQ(decision.revision, Revision(2 + 11));
}

TEST_F(SpaceCompactionTest, TakesNobodyBelowItsShare) {
  Overwrite("a/k", 79);
  Overwrite("k", 80);
  const auto decision = Step(40'000);
  EXPECT_EQ(decision.tenant, "");
  EXPECT_EQ(decision.revision, Revision(81 + 26)) << "about half of the 50 versions needed";
}

TEST_F(SpaceCompactionTest, CountsWhatIsCompactedButNotYetFreed) {
  Overwrite("k", 100);
  ASSERT_TRUE(store_.keys->Compact({}, Revision(50)).ok());
  EXPECT_EQ(Step(2000).kind, kFreeing);
}

TEST_F(SpaceCompactionTest, SearchesALongHistoryInSlices) {
  for (int i = 0; i < 20'000; ++i) store_.keys->Put(std::to_string(i), "", kNoLease);
  Overwrite("a/k", 10);
  EXPECT_EQ(Step(1).kind, kSearching);
  EXPECT_EQ(Step(1).kind, kCompact);
}

TEST_F(SpaceCompactionTest, WeighsManyTenantsInSlices) {
  for (int i = 0; i < 1000; ++i) {
    const std::string name = "t" + std::to_string(i);
    store_.access.PutTenant(name, {name + "/", false, {}});
  }
  Overwrite("a/k", 10);
  Overwrite("t999/k", 20);
  EXPECT_EQ(Step(1).kind, kSearching);
  EXPECT_EQ(Step(1).tenant, "t999");
}

TEST_F(SpaceCompactionTest, SaysSoIfThereIsNoHistory) {
  Overwrite("k", 1);
  EXPECT_EQ(Step(1).kind, kExhausted);
}
}  // namespace
}  // namespace holdfast
