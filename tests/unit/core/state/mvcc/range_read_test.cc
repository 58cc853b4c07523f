#include "core/state/mvcc/reads/range_read.h"

#include <gtest/gtest.h>

#include "core/api/etcd/kv.pb.h"
#include "core/base/random.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
class OldestKeyTest : public testing::Test {
 protected:
  std::string Read(const KeyRange& range, Revision revision, bool scanning) {
    RangeQuery query;
    query.range = range;
    query.revision = revision;
    query.limit = 1;
    query.sort_by = RangeQuery::Target::kCreate;
    query.min_create = Revision(scanning ? 1 : 0);  // A filter that every key passes.
    RangeRead read(mvcc_, query);
    std::string answer;
    while (!read.Step(64 << 10, answer)) continue;
    read.Finish(answer);
    return answer;
  }
  std::string Holder() {
    etcdserverpb::RangeResponse response;
    EXPECT_TRUE(response.ParseFromString(Read(KeyRange::WithPrefix("lock/"), {}, false)));
    return response.kvs().empty() ? "" : response.kvs(0).key();
  }
  std::string SomeKey() { return std::to_string(random_.Below(5000)); }

  Random random_{1};
  MvccStore mvcc_;
};

TEST_F(OldestKeyTest, IsWhatAScanFindsWhileNodesSplitAndJoin) {
  for (int round = 0; round < 60; ++round) {
    const Revision past = mvcc_.revision();
    for (int i = 0; i < 500; ++i) {
      const std::string key = SomeKey();
      if (random_.Percent(round % 30 < 10 ? 90 : 5)) {
        mvcc_.Put(key, "v", kNoLease);
      } else if (mvcc_.Get(key) != nullptr) {
        mvcc_.Delete(key);
      }
      if (random_.Percent(60)) mvcc_.Commit();
    }
    mvcc_.Commit();
    static_cast<void>(mvcc_.Compact({}, past));
    mvcc_.CollectGarbage(1000);
    for (const Revision revision : {mvcc_.revision(), past}) {
      for (const KeyRange& range : {KeyRange(), KeyRange{SomeKey(), SomeKey()},
                                    KeyRange::WithPrefix(SomeKey().substr(0, 3))}) {
        ASSERT_EQ(Read(range, revision, false), Read(range, revision, true)) << round;
      }
    }
  }
}

TEST_F(OldestKeyTest, TheHolderOfALockIsFoundWithoutScanningItsQueue) {
  constexpr int kWaiters = 10'000;
  std::vector<std::string> queue;
  for (int i = 0; i < kWaiters; ++i) {
    mvcc_.Put(queue.emplace_back("lock/" + std::to_string(random_.Next())), "", kNoLease);
    mvcc_.Commit();
  }
  EXPECT_EQ(Holder(), queue[0]);
  const std::uint64_t before = WorkCounter::count();
  for (int holder = 1; holder <= 100; ++holder) {
    mvcc_.Delete(queue[holder - 1]);
    mvcc_.Commit();
    ASSERT_EQ(Holder(), queue[holder]);
  }
  EXPECT_LT(WorkCounter::count() - before, 100 * kWaiters / 20);
}

TEST(SeparatorTest, ALevelCostsTheSameHoweverManyKeysItsFoldersHold) {
  MvccStore mvcc;
  RangeQuery query;
  query.range = KeyRange::WithPrefix("a/");
  query.separator = "/";
  query.prefix_size = 2;
  const auto steps_with = [&](int keys) {
    for (int i = 0; i < keys; ++i) {
      mvcc.Put("a/" + std::to_string(i % 100) + "/" + std::to_string(i), "v", kNoLease);
    }
    mvcc.Commit();
    RangeRead read(mvcc, query);
    std::string answer;
    int steps = 1;
    while (!read.Step(4096, answer)) ++steps;
    read.Finish(answer);
    etcdserverpb::RangeResponse response;
    EXPECT_TRUE(response.ParseFromString(answer));
    EXPECT_EQ(response.kvs_size(), 100);
    return steps;
  };
  const int few = steps_with(100);
  EXPECT_GT(few, 1) << "a level is read in slices";
  EXPECT_EQ(steps_with(50'000), few);
}
}  // namespace
}  // namespace holdfast
