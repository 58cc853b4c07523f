#include "core/state/mvcc/revision_stamps.h"

#include <gtest/gtest.h>

#include "core/base/random.h"
#include "core/state/mvcc/mvcc_store.h"

namespace holdfast {
namespace {
std::string AuthorOf(std::int64_t revision) {
  return "a tenant with a long name, number " + std::to_string(revision % 1000);
}

TEST(RevisionStampsTest, AgreesWithAMapHoweverStampsAreErased) {
  RevisionStamps stamps;
  std::map<Revision, Duration> model;
  Random random(1);
  Revision newest;
  Duration time = 1s;
  for (int round = 0; round < 200; ++round) {
    for (std::uint64_t left = random.Below(200); left > 0; --left) {
      newest = newest + 1 + static_cast<std::int64_t>(random.Below(2));
      time += Duration(random.Below(3));
      stamps.Add({newest, time, AuthorOf(Raw(newest))});
      model[newest] = time;
    }
    std::vector<Revision> erased;
    const int percent = random.Percent(20) ? 100 : 30;
    for (Revision each(Raw(newest) - static_cast<std::int64_t>(random.Below(600))); each <= newest;
         ++each) {
      if (!random.Percent(percent)) continue;
      erased.push_back(each);
      model.erase(each);
    }
    stamps.Erase(erased);
  }
  for (Revision each; each <= newest; ++each) {
    const std::optional<RevisionStamp> stamp = stamps.Find(each);
    ASSERT_EQ(stamp.has_value(), model.contains(each));
    if (!stamp) continue;
    ASSERT_EQ(stamp->time, model[each]);
    ASSERT_EQ(stamp->author, AuthorOf(Raw(each)));
  }
  for (Duration asked = 1s - 1us; asked <= time; asked += 37us) {
    const auto later =
        std::ranges::find_if(model, [&](const auto& row) { return row.second > asked; });
    const auto [until, after] = stamps.Around(asked);
    ASSERT_EQ(after.value_or(RevisionStamp()).revision,
              later == model.end() ? Revision() : later->first);
    ASSERT_EQ(until.value_or(RevisionStamp()).revision,
              later == model.begin() ? Revision() : std::prev(later)->first);
  }
}

TEST(RevisionStampsTest, ARevisionTakesUnder24BytesEvenWhenMostOthersAreGone) {
  constexpr std::int64_t kRevisions = 200'000;
  RevisionStamps stamps;
  std::vector<Revision> others;
  for (std::int64_t each = 1; each <= kRevisions; ++each) {
    stamps.Add({Revision(each), each * 1s, AuthorOf(each)});
    if (each % 10 != 0) others.emplace_back(each);
  }
  EXPECT_LT(stamps.bytes(), 8 * kRevisions);
  for (std::size_t first = 0; first < others.size(); first += 100) {
    stamps.Erase(std::span(others).subspan(first, 100));
  }
  EXPECT_LT(stamps.bytes(), 24 * kRevisions / 10);
}

TEST(RevisionStampsTest, AStampLastsAsLongAsAChangeOfItsRevisionAndNeverGoesBack) {
  MvccStore keys;
  const auto write = [&](std::initializer_list<std::string_view> names, Duration time) {
    const Revision before = keys.revision();
    for (const std::string_view name : names) keys.Put(name, "v", kNoLease);
    keys.Commit();
    keys.Stamp(before, time, "somebody");
  };
  write({"a"}, 10s);
  write({"a", "b"}, 5s);
  write({"a"}, 70s);
  ASSERT_TRUE(keys.Compact(KeyRange::WithPrefix("a"), Revision(4)).ok());
  while (keys.has_garbage()) keys.CollectGarbage(1);
  EXPECT_FALSE(keys.stamps().Find(Revision(2)));
  EXPECT_EQ(keys.stamps().Find(Revision(3)).value_or(RevisionStamp()).time, 10s);
  ASSERT_TRUE(keys.Compact({}, Revision(4)).ok());
  while (keys.has_garbage()) keys.CollectGarbage(1);
  EXPECT_FALSE(keys.stamps().Find(Revision(3)));
  EXPECT_TRUE(keys.stamps().Find(Revision(4)));
  EXPECT_EQ(keys.marks().Until(9s), Revision());
  EXPECT_EQ(keys.marks().Until(69s), Revision(2));
  EXPECT_EQ(keys.marks().Until(70s), Revision(4));
}
}  // namespace
}  // namespace holdfast
