#include <gtest/gtest.h>

#include <set>

#include "core/api/errors.h"
#include "core/state/store/store.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;
using Rows = std::multiset<std::tuple<Table, std::string, std::uint64_t>>;

Rows RowsOf(Node& node) {
  Rows rows;
  const auto add = [&](Table table, auto name, auto hash) { rows.emplace(table, name, hash); };
  for (const auto scan = node.machine.Scan(); scan->Next(50, add);) continue;
  return rows;
}

Status Copy(Node& from, Node& to) {
  const auto loader = to.machine.Load();
  std::string chunk;
  for (const auto state = from.machine.Pin(); state->Next(50, chunk); chunk.clear()) {
    HOLDFAST_TRY(loader->Add(chunk));
  }
  HOLDFAST_TRY(loader->Finish());
  loader->Install();
  return {};
}

// Two members, one of which has a bit flipped in the record of "b".
struct Pair {
  Pair(std::size_t byte, int bit) {
    sound.Ask(kLeaseGrant, "ID: 1 TTL: 60");
    for (const std::string key : {"a", "b", "b", "c"}) {
      sound.Ask(kPut, "key: '" + key + "' value: 'right' lease: 1");
    }
    rotten.Settle();
    const std::string_view bytes = rotten.machine.store().keys->Get("b")->encoded();
    const_cast<char&>(bytes.at(byte)) ^= static_cast<char>(1 << bit);
  }

  static constexpr std::size_t kRecordBytes = 18;
  SharedLog log;
  Node sound{log, 1};
  Node rotten{log, 2};
};

TEST(DamageTest, NoCallServesARecordWithAFlippedBit) {
  const std::vector<std::pair<Method, std::string>> calls{
      {kRange, "key: 'b'"},
      {kRange, "key: 'a' range_end: 'd'"},
      {kRangeStream, "key: 'a' range_end: 'd'"},
      {kTxn, "compare { key: 'b' target: VALUE value: 'right' }"},
      {kHashKV, ""},
      {kSnapshot, ""}};
  for (std::size_t byte = 0; byte < Pair::kRecordBytes; ++byte) {
    for (const auto& [method, request] : calls) {
      Pair pair(byte, byte % 2 == 0 ? 0 : 7);
      EXPECT_EQ(pair.rotten.Ask(method, request), errors::kUnhealthy.message) << byte << request;
      EXPECT_TRUE(pair.rotten.machine.damage());
    }
  }
}

TEST(DamageTest, AWriteThatMeetsItHasAnUnknownOutcomeAndAReloadMendsAll) {
  for (const auto& [method, request] : {std::pair{kPut, "key: 'b' prev_kv: true"},
                                        {kDeleteRange, "key: 'b' prev_kv: true"},
                                        {kLeaseRevoke, "ID: 1"}}) {
    Pair pair(12, 0);
    EXPECT_EQ(pair.rotten.Ask(method, request), errors::kTimedOut.message);
    EXPECT_EQ(pair.rotten.Ask(kRange, "key: 'a'"), errors::kUnhealthy.message);
    EXPECT_NE(pair.rotten.Ask(kHealth, "serializable: true"), "");
    EXPECT_TRUE(pair.rotten.Run(kStatus, "")->status.ok());
    pair.sound.Settle();
    EXPECT_FALSE(Copy(pair.rotten, pair.sound).ok());
    ASSERT_TRUE(Copy(pair.sound, pair.rotten).ok());
    EXPECT_EQ(pair.rotten.machine.digests(), pair.sound.machine.digests());
    EXPECT_EQ(RowsOf(pair.rotten), RowsOf(pair.sound));
    EXPECT_EQ(pair.rotten.Ask(kRange, "key: 'b'"), pair.sound.Ask(kRange, "key: 'b'"));
  }
}

TEST(DamageTest, AWatchThatReachesItIsCancelledAsCompacted) {
  Pair pair(12, 0);
  const TextCallPtr watch = pair.rotten.Start(kWatch, "");
  watch->Say("create_request { key: 'b' start_revision: 1 }");
  pair.rotten.Settle();
  EXPECT_EQ(watch->All().find("events"), std::string::npos);
  EXPECT_NE(watch->All().find("compact_revision"), std::string::npos);
  EXPECT_TRUE(watch->evicted);
}

TEST(DamageTest, AScanNamesTheKeyThatDiffers) {
  Pair pair(12, 0);
  Rows differing = RowsOf(pair.rotten);
  for (const auto& row : RowsOf(pair.sound)) differing.erase(row);
  ASSERT_EQ(differing.size(), 1);
  EXPECT_EQ(std::get<1>(*differing.begin()), "b");
  EXPECT_TRUE(pair.rotten.machine.damage());
}

TEST(RestoreTest, RebasingKeepsTheKeysAndCompactsAllThatCameBefore) {
  SharedLog log;
  Node node(log, 1);
  node.Ask(kOpenSession, "");
  node.Ask(kPut, "key: 'a'");
  EXPECT_EQ(node.machine.Rebase(1000), Revision(1002));
  Node restored(log, 2);
  restored.member_status.applied = node.member_status.applied;
  ASSERT_TRUE(Copy(node, restored).ok());
  EXPECT_EQ(restored.Ask(kRange, "key: 'a' count_only: true"), "count: 1");
  EXPECT_EQ(restored.Ask(kRange, "key: 'a' revision: 1001"), errors::kCompacted.message);
  EXPECT_EQ(restored.Ask(kPut, "key: 'a'", {}, {1, 1, 1}), errors::kSessionExpired.message);
}
}  // namespace
}  // namespace holdfast::fixture
