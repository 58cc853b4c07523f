#include "core/state/mvcc/mvcc_store.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "core/api/etcd/kv.pb.h"
#include "core/base/random.h"
#include "core/state/mvcc/reads/range_read.h"

namespace holdfast {
namespace {
std::string KeyOf(std::uint64_t number) {
  // Some share much, some nothing, and some differ only by zero bytes at the end.
  const std::array<std::string, 4> stems{"", "key/", "key/with/a/long/stem/", "\xff"};
  return stems[number % 4] + std::to_string(number / 8) + std::string(number / 4 % 2, '\0');
}

void CollectAll(MvccStore& mvcc) {
  while (mvcc.has_garbage()) mvcc.CollectGarbage(100);
}

std::int64_t CountIn(const std::set<std::string>& keys, const KeyRange& range) {
  return std::ranges::count_if(keys, [&](const std::string& key) { return range.Contains(key); });
}

// Enough keys for three levels, which then dwindle, so that nodes both split and join.
TEST(MvccStoreTest, CountsAndScansMatchASetWhileTheTreeGrowsAndShrinks) {
  Random random(1);
  MvccStore mvcc;
  std::set<std::string> live;
  std::map<Revision, std::set<std::string>> past;
  for (int round = 0; round < 40; ++round) {
    for (int i = 0; i < 2000; ++i) {
      const std::string key = KeyOf(random.Below(8000));
      if (random.Percent(round < 12 ? 80 : 1)) {
        mvcc.Put(key, "v", kNoLease);
        live.insert(key);
      } else if (live.erase(key) > 0) {
        mvcc.Delete(key);
      }
      mvcc.Commit();
    }
    past[mvcc.revision()] = live;
    if (past.size() > 2) past.erase(past.begin());
    static_cast<void>(mvcc.Compact({}, past.begin()->first));
    mvcc.CollectGarbage(1500);
    for (const auto& [revision, keys] : past) {
      for (int i = 0; i < 4; ++i) {
        const KeyRange range{KeyOf(random.Below(8000)), i == 0 ? "" : KeyOf(random.Below(8000))};
        ASSERT_EQ(mvcc.tree().Count(range, revision), CountIn(keys, range));
        ASSERT_EQ(mvcc.tree().Sum(range).keys, CountIn(live, range));
      }
      std::vector<std::string_view> scanned;
      mvcc.Scan({}, revision, [&](const Record& record) {
        scanned.push_back(record.key());
        return true;
      });
      ASSERT_TRUE(std::ranges::equal(scanned, keys));
    }
  }
  EXPECT_LT(live.size(), 200);
}

TEST(MvccStoreTest, APinDelaysFreeingButNotTheCompaction) {
  const auto mvcc = std::make_shared<MvccStore>();
  for (const char* value : {"two", "three", "four"}) {
    mvcc->Put("k", value, kNoLease);
    mvcc->Commit();
  }
  std::optional<MvccStore::Pin> pin(std::in_place, mvcc, KeyRange(), Revision(3));
  ASSERT_TRUE(mvcc->Compact({}, Revision(4)).ok());
  CollectAll(*mvcc);
  EXPECT_FALSE(mvcc->CheckReadable({}, Revision(3)).ok());
  EXPECT_EQ(mvcc->tree().Find("k")->At(Revision(2)), nullptr);
  EXPECT_EQ(mvcc->tree().Find("k")->At(Revision(3))->value(), "three");
  pin.reset();
  CollectAll(*mvcc);
  EXPECT_EQ(mvcc->tree().totals().history(), 0);
}

TEST(MvccStoreTest, APinHoldsUpNoOtherRange) {
  const auto mvcc = std::make_shared<MvccStore>();
  for (const char* key : {"a", "b", "a", "b"}) {
    mvcc->Put(key, "v", kNoLease);
    mvcc->Commit();
  }
  const KeyRange a = KeyRange::WithPrefix("a");
  const KeyRange b = KeyRange::WithPrefix("b");
  const MvccStore::Pin pin(mvcc, a, Revision(2));
  ASSERT_TRUE(mvcc->Compact({}, Revision(5)).ok());
  CollectAll(*mvcc);
  EXPECT_TRUE(mvcc->garbage_collected(b));
  EXPECT_EQ(mvcc->tree().Sum(b).history(), 0);
  EXPECT_FALSE(mvcc->garbage_collected(a));
  EXPECT_NE(mvcc->tree().Find("a")->At(Revision(2)), nullptr);
}

void PutMany(MvccStore& mvcc, int first, int end, int stride = 1) {
  for (int i = first; i < end; i += stride) mvcc.Put(std::to_string(i), "v", kNoLease);
  mvcc.Commit();
}

TEST(MvccStoreTest, AScanPassesOverRunsOfDeletedKeysButNotAtARevisionThatHadThem) {
  MvccStore mvcc;
  PutMany(mvcc, 10'000, 30'000);
  for (int i = 10'000; i < 29'999; ++i) mvcc.Delete(std::to_string(i));
  mvcc.Commit();
  const auto visits_at = [&](Revision revision) {
    int visits = 0;
    mvcc.tree().Scan({}, revision, [&](const KeyVersions&) { return ++visits > 0; });
    return visits;
  };
  EXPECT_LE(visits_at(Revision(3)), 64);
  EXPECT_EQ(visits_at(Revision(2)), 20'000);
}

TEST(MvccStoreTest, TheFirstCountOfAPastRevisionGoesInSlicesAndTheNextIsQuick) {
  MvccStore mvcc;
  PutMany(mvcc, 10'000, 50'000, 2);
  PutMany(mvcc, 10'001, 50'000, 2);
  RangeQuery query;
  query.revision = Revision(2);
  query.limit = 1;
  const auto steps_of_a_page = [&] {
    RangeRead read(mvcc, query);
    std::string out;
    int steps = 1;
    // New keys come between the steps.
    for (; !read.Step(64 << 10, out); ++steps) PutMany(mvcc, 1000 + steps * 37, 1001 + steps * 37);
    read.Finish(out);
    etcdserverpb::RangeResponse response;
    EXPECT_TRUE(response.ParseFromString(out));
    EXPECT_EQ(response.count(), 20'000);
    return steps;
  };
  const int first = steps_of_a_page();
  EXPECT_GT(first, 50);
  EXPECT_LT(steps_of_a_page(), first / 5);
}

TEST(MvccStoreTest, AReplacedSpaceIsFreedInSlicesOnceNobodyReadsIt) {
  auto old = std::make_shared<MvccStore>();
  PutMany(*old, 0, 10'000);
  const std::weak_ptr<MvccStore> alive = old;
  std::optional<MvccStore::Pin> pin(std::in_place, old, KeyRange(), Revision(2));
  MvccStore mvcc;
  mvcc.TakeReplaced(std::move(old));
  mvcc.CollectGarbage(100);
  EXPECT_FALSE(mvcc.has_garbage());
  EXPECT_EQ((*pin)->Get("9999")->value(), "v");
  pin.reset();
  int slices = 0;
  for (; mvcc.has_garbage(); ++slices) mvcc.CollectGarbage(100);
  EXPECT_GT(slices, 150);
  EXPECT_TRUE(alive.expired());
}

TEST(FloorsTest, APrefixKeepsItsOwnFloorUntilTheRestCatchesUp) {
  CompactRevisions compact_revisions;
  compact_revisions.Raise(KeyRange::WithPrefix("b"), Revision(9));
  compact_revisions.Raise({}, Revision(5));
  EXPECT_EQ(compact_revisions.At("az"), Revision(5));
  EXPECT_EQ(compact_revisions.At("b"), Revision(9));
  EXPECT_EQ(compact_revisions.Highest({"a", "b"}), Revision(5));
  EXPECT_EQ(compact_revisions.Highest({"a", "bb"}), Revision(9));
  EXPECT_EQ(compact_revisions.Lowest({"b", "c"}), Revision(9));
  compact_revisions.Raise({}, Revision(9));
  EXPECT_EQ(compact_revisions.steps().size(), 1);
}
}  // namespace
}  // namespace holdfast
