#include "core/state/mvcc/mvcc_view.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/base/random.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
class MvccViewTest : public testing::Test {
 protected:
  MvccView View() { return {std::make_shared<MvccStore::Pin>(mvcc), mvcc->revision()}; }
  void Put(const std::string& key) {
    mvcc->Put(key, "v", kNoLease);
    mvcc->Commit();
  }
  void Collect() {
    while (mvcc->has_garbage()) mvcc->CollectGarbage(100);
  }
  void FinishDeletions() {
    while (mvcc->deleting()) mvcc->ContinueDeletion(100, [](const Change&) {});
  }
  static std::string Name(const Change& change) {
    return fmt::format("{}{}@{}<{}", change.record->deleted() ? "-" : "", change.record->key(),
                       Raw(change.record->mod_revision()),
                       change.previous ? Raw(change.previous->mod_revision()) : 0);
  }
  // As far as it can be read now.
  static std::vector<std::string> ReadAll(const MvccView& view, std::vector<KeyRange> ranges,
                                          std::int64_t from, std::size_t enough = 1000) {
    std::vector<std::string> names;
    for (HistoryCursor cursor{Revision(from)};;) {
      std::vector<Change> changes;
      std::int64_t budget = 0;
      const HistoryCursor next = view.Read(ranges, cursor, enough, changes, budget).value();
      EXPECT_LE(changes.size(), enough);
      EXPECT_TRUE(next.after.empty() || next.revision == cursor.revision);
      for (const Change& change : changes) names.push_back(Name(change));
      if (std::exchange(cursor, next) == next) return names;
    }
  }

  using Names = std::vector<std::string>;
  std::shared_ptr<MvccStore> mvcc = std::make_shared<MvccStore>();
};

TEST_F(MvccViewTest, KeepsADeletionAtTheCompactionRevision) {
  Put("a");
  mvcc->Delete("a");
  mvcc->Commit();
  EXPECT_EQ(ReadAll(View(), {{}}, 1), (Names{"a@2<0", "-a@3<2"}));
  ASSERT_TRUE(mvcc->Compact({}, Revision(3)).ok());
  EXPECT_EQ(ReadAll(View(), {{}}, 3), Names{"-a@3<0"});
  Collect();
  EXPECT_EQ(ReadAll(View(), {{}}, 3), Names{"-a@3<0"});
}

TEST_F(MvccViewTest, ShowsNeitherLaterWritesNorLaterCompactions) {
  Put("a");
  Put("a");
  std::optional view = View();
  Put("a");
  ASSERT_TRUE(mvcc->Compact({}, Revision(4)).ok());
  Collect();
  EXPECT_EQ(ReadAll(*view, {{}}, 1), (Names{"a@2<0", "a@3<2"}));
  EXPECT_FALSE(mvcc->garbage_collected({}));
  view.reset();
  Collect();
  EXPECT_EQ(mvcc->tree().totals().history(), 0);
}

TEST_F(MvccViewTest, OnlyTheRangesOfAnUnfinishedDeletionWaitForIt) {
  for (const char* key : {"a", "b", "c"}) Put(key);
  EXPECT_EQ(mvcc->BeginDeletion(KeyRange{"a", "c"}), 2);
  mvcc->Commit();
  Put("c");
  mvcc->DeleteEarly("b", [](const Change&) {});
  Put("b");
  const MvccView view = View();
  EXPECT_EQ(ReadAll(view, {{"c", "d"}}, 2), (Names{"c@4<0", "c@6<4"}));
  EXPECT_EQ(ReadAll(view, {{"b", "d"}}, 2), (Names{"b@3<0", "c@4<0"}));
  std::vector<Change> changes;
  std::vector<KeyRange> left_out;
  view.ReadNew(Revision(5), changes, left_out);
  EXPECT_EQ(changes.size(), 2);
  EXPECT_EQ(left_out, (std::vector<KeyRange>{{"a", "c"}}));
  FinishDeletions();
  EXPECT_EQ(ReadAll(view, {{}}, 5), (Names{"-a@5<2", "-b@5<3", "c@6<4", "b@7<0"}));
}

TEST_F(MvccViewTest, APageMayEndAtEitherChangeOfAKeyInOneRevision) {
  for (const char* key : {"a", "b"}) Put(key);
  for (const char* key : {"a", "b"}) mvcc->Delete(key);
  for (const char* key : {"a", "b"}) mvcc->Put(key, "v", kNoLease);
  mvcc->Commit();
  EXPECT_EQ(ReadAll(View(), {{}}, 4, 1), (Names{"-a@4<2", "-b@4<3", "a@4<0", "b@4<0"}));
}

TEST_F(MvccViewTest, APartOfALargeDeletionCostsOnlyThatPart) {
  for (int number = 0; number < 100'000; ++number)
    mvcc->Put(fmt::format("{:05}", number), "v", kNoLease);
  mvcc->Commit();
  mvcc->BeginDeletion(KeyRange{});
  mvcc->Commit();
  FinishDeletions();
  const std::uint64_t before = WorkCounter::count();
  EXPECT_EQ(ReadAll(View(), {{"40000", "46000"}}, 3).size(), 6000);
  EXPECT_LT(WorkCounter::count() - before, 20'000);
}

TEST_F(MvccViewTest, AnyRangesGiveTheirPartOfTheHistoryAtTheirOwnCost) {
  Random random(1);
  const auto key = [&] { return fmt::format("{:05}", random.Below(20000)); };
  for (int revision = 0; revision < 3000; ++revision) {
    std::set<std::string> written;
    for (std::uint64_t left = random.Percent(1) ? 2000 : 1; left > 0; --left) {
      const std::string name = random.Percent(5) ? "00007" : key();
      if (written.insert(name).second) mvcc->Put(name, "v", kNoLease);
    }
    mvcc->Commit();
    if (random.Below(500) != 0) continue;
    mvcc->BeginDeletion(KeyRange{key(), key()});
    mvcc->Commit();
    FinishDeletions();
  }
  const MvccView view = View();
  for (int trial = 0; trial < 60; ++trial) {
    const std::uint64_t width = std::uint64_t{1} << random.Below(15);
    const std::uint64_t first = random.Percent(20) ? 7 : random.Below(20000);
    const auto bound = [](std::uint64_t number) { return fmt::format("{:05}", number); };
    const std::vector<KeyRange> ranges{{bound(first), bound(first + width)},
                                       KeyRange::FromWire(bound(first + width + 9), "")};
    const auto from = static_cast<std::int64_t>(1 + random.Below(3000));
    Names expected;
    mvcc->ScanChanges(Revision(from), 0, [&](Change change) {
      if (change.previous != nullptr && change.previous->deleted()) change.previous = nullptr;
      if (AnyContains(ranges, change.record->key())) expected.push_back(Name(change));
      return true;
    });
    const std::uint64_t before = WorkCounter::count();
    ASSERT_EQ(ReadAll(view, ranges, from), expected);
    EXPECT_LT(WorkCounter::count() - before, 1000 + 20 * expected.size());
    if (width < 1000) {
      ASSERT_EQ(ReadAll(view, ranges, from, 7), expected);
    }
  }
}
}  // namespace
}  // namespace holdfast
