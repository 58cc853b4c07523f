// No user's work or space stops another's, and a full store makes its own room.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/state/store/store.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;

constexpr std::int64_t kQuota = 4 << 20;

std::string Repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

class IsolationTest : public testing::Test {
 protected:
  explicit IsolationTest(ServerOptions options = {.quota_bytes = kQuota})
      : node_(log_, 1, options) {}

  // Its prefix is its name and a slash.
  Credentials AddTenant(const std::string& name, const std::string& settings = "") {
    const auto request =
        fmt::format("name: '{0}' prefix: '{0}/' settings {{ {1} }}", name, settings);
    return Bearer(node_.Run(kTenantAdd, request, root_)->Field("token"));
  }
  static TextCallPtr StartPut(Node& node, const std::string& key, std::size_t size,
                              const Credentials& who) {
    etcdserverpb::PutRequest put;
    put.set_key(key);
    put.set_value(std::string(size, 'v'));
    return node.Start({kPut, std::make_shared<const Credentials>(who), kNever, false, {}},
                      put.SerializeAsString());
  }
  std::string Await(const TextCallPtr& call) {
    node_.Settle();
    for (int i = 0; i < 100 && !call->done(); ++i) node_.Pass(100ms);
    return call->Outcome();
  }
  std::string Ask(Method method, const std::string& request, const Credentials& who) {
    return Await(node_.Start(method, request, who));
  }
  std::string Put(const std::string& key, std::size_t size, const Credentials& who) {
    return Await(StartPut(node_, key, size, who));
  }
  // Writes new keys, ever smaller, until even the smallest is refused. Returns that refusal.
  std::string FillUp(const std::string& prefix, const Credentials& who) {
    std::string refusal;
    int keys = 0;
    for (const std::size_t size : {100'000, 3'000, 0}) {
      while ((refusal = Put(fmt::format("{}{:05}", prefix, ++keys), size, who)).empty()) continue;
    }
    return refusal;
  }
  Store& store() { return node_.machine.store(); }
  std::int64_t revision() { return Raw(store().keys->revision()); }
  bool Readable(const std::string& key, std::int64_t at) {
    return Has(Ask(kRange, fmt::format("key: '{}' revision: {} keys_only: true", key, at), root_),
               "count: 1");
  }

  SharedLog log_;
  Node node_;
  Credentials root_ = Bearer(node_.Run(kAuthInit, "")->Field("token"));
};

class WorkLimitTest : public IsolationTest {
 protected:
  WorkLimitTest() : IsolationTest(ServerOptions()) {
    for (int i = 0; i < 4; ++i) Put(fmt::format("a/big{}", i), 1 << 20, a_);
  }
  // 64 transactions inside one, each with `inner` in it 32 times.
  static std::string Nested(const std::string& inner) {
    return Repeated("success { request_txn { " + Repeated(inner, 32) + " } }", 64);
  }

  static constexpr std::string_view kBig = "key: 'a/big' range_end: 'a/bih'";
  const std::string read_big_ = fmt::format("success {{ request_range {{ {} }} }}", kBig);
  const std::string put_ = "success { request_put { key: 'a/done' } }";
  Credentials a_ = AddTenant("a");
};

TEST_F(WorkLimitTest, TooMuchWorkIsRefusedBeforeItReachesTheLog) {
  const std::size_t entries = log_.entries.size();
  const auto values =
      Nested(fmt::format("compare {{ {} target: VALUE result: NOT_EQUAL value: '' }}", kBig));
  for (const Credentials& who : {a_, root_}) {
    for (const std::string& write : {put_, std::string()}) {
      EXPECT_EQ(Ask(kTxn, values + write, who), errors::kTooManyOperations.message);
      EXPECT_EQ(Ask(kTxn, Repeated(read_big_, 100) + write, who), errors::kAnswerTooLarge.message);
    }
  }
  EXPECT_EQ(log_.entries.size(), entries);
}

TEST_F(WorkLimitTest, ComparingVersionsIsCheapWhateverTheValues) {
  const auto versions = Nested(fmt::format("compare {{ {} result: GREATER version: 0 }}", kBig));
  EXPECT_TRUE(Has(Ask(kTxn, versions + put_, a_), "response_put"));
}

TEST_F(WorkLimitTest, NestingAnAnswerCountsEachCopy) {
  std::string txn = read_big_;
  for (int depth = 0; depth < 20; ++depth) txn = "success { request_txn { " + txn + " } }";
  EXPECT_EQ(Ask(kTxn, txn, a_), errors::kAnswerTooLarge.message);
}

TEST_F(WorkLimitTest, CostlyRequestsAreSpacedOutWhileOthersGoOn) {
  const Credentials b = AddTenant("b");
  const auto costly =
      Repeated(fmt::format("compare {{ {} target: VALUE result: NOT_EQUAL value: '' }}", kBig), 64);
  for (const std::string& write : {put_, std::string()}) {
    node_.Pass(1s);
    std::vector<TextCallPtr> calls;
    calls.reserve(4);
    for (int i = 0; i < 4; ++i) calls.push_back(node_.Start(kTxn, costly + write, a_));
    EXPECT_EQ(node_.Ask(kPut, "key: 'b/k'", b), "");
    EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", a_), "");
    EXPECT_EQ(std::ranges::count_if(calls, [](const auto& call) { return call->done(); }), 1);
    for (const TextCallPtr& call : calls) EXPECT_TRUE(Has(Await(call), "succeeded"));
  }
}

TEST_F(WorkLimitTest, ABurstOfLargeReadsIsSpreadOverTurns) {
  std::vector<TextCallPtr> calls;
  calls.reserve(40);
  for (int i = 0; i < 40; ++i) calls.push_back(node_.Start(kRange, "key: 'a/big0'", a_));
  node_.Turn();
  EXPECT_LT(std::ranges::count_if(calls, [](const auto& call) { return call->done(); }), 20);
  node_.Settle();
  for (const TextCallPtr& call : calls) EXPECT_TRUE(call->done() && call->status.ok());
}

TEST_F(WorkLimitTest, ARangeThatGrowsBeforeTheWriteIsAppliedIsJudgedAgain) {
  Node slow(log_, 2);
  const std::string grown = "key: 'a/new' range_end: 'a/nex'";
  const std::string compare = "compare { " + grown + " target: VALUE result: NOT_EQUAL value: '' }";
  const SessionStamp stamp{log_.entries.size() + 1, 1, 1};
  slow.Ask(kOpenSession, "", a_);
  slow.lagging = true;
  Put("a/new", 1 << 20, a_);
  const std::int64_t before = revision();
  const TextCallPtr modest = slow.Start(kTxn, Repeated(compare, 8) + put_, a_, stamp);
  const std::string read = "success { request_range { " + grown + " } }";
  const TextCallPtr huge = slow.Start(kTxn, Repeated(read, 100) + put_, a_);
  node_.Settle();
  EXPECT_EQ(revision(), before) << "neither may cost more than its proposer allowed";
  slow.lagging = false;
  slow.Settle();
  slow.Pass(1s);
  EXPECT_TRUE(Has(modest->Outcome(), "succeeded"));
  EXPECT_EQ(huge->Outcome(), errors::kAnswerTooLarge.message);
  node_.Settle();
  EXPECT_EQ(revision(), before + 1);
  EXPECT_EQ(slow.machine.store().digest(), store().digest());
}

TEST_F(IsolationTest, PutsThatKeepTheirValuesAreChargedForThem) {
  const Credentials a = AddTenant("a", "max_bytes: 2000000");
  std::string txn;
  for (int i = 0; i < 16; ++i) {
    ASSERT_EQ(Put(fmt::format("a/{}", i), 100'000, a), "");
    txn += fmt::format("success {{ request_put {{ key: 'a/{}' ignore_value: true }} }}", i);
  }
  for (const Credentials& who : {a, root_}) {
    std::vector<TextCallPtr> calls;
    calls.reserve(9);
    for (int i = 0; i < 9; ++i) calls.push_back(node_.Start(kTxn, txn, who));
    for (int turn = 0; turn < 200; ++turn, log_.elapsed += 10ms) {
      node_.Turn();
      ASSERT_LE(store().bytes(), kQuota + kQuota / 4);
    }
    for (const TextCallPtr& call : calls) EXPECT_TRUE(Has(call->Outcome(), "succeeded"));
  }
}

TEST_F(IsolationTest, ATenantThatFillsTheStoreStopsOnlyItself) {
  const Credentials a = AddTenant("a", "max_bytes: 100000000");
  const Credentials b = AddTenant("b");
  const Credentials c = AddTenant("c");
  EXPECT_EQ(FillUp("a/", a), errors::kOverQuota.message);
  EXPECT_GT(store().live_bytes(), kQuota / 4 * 3);
  EXPECT_EQ(Put("a/00001", 100'000, a), "") << "it can still overwrite";
  EXPECT_EQ(FillUp("b/", b), errors::kOverQuota.message);
  EXPECT_TRUE(store().alarms.empty());
  EXPECT_EQ(Put("c/k", 10'000, c), "");
  EXPECT_EQ(Put("k", 10'000, root_), "");
  int lease = 0;
  for (const auto& [prefix, who] : {std::pair{"a/", a}, {"c/", c}, {"", root_}}) {
    EXPECT_TRUE(Has(Ask(kLeaseGrant, fmt::format("ID: {} TTL: 60", ++lease), who), "TTL: 60"));
    EXPECT_EQ(Ask(kPut, fmt::format("key: '{}lock' lease: {}", prefix, lease), who), "");
  }
}

TEST_F(IsolationTest, ATenantCannotFillTheStoreThroughSeveralMembersAtOnce) {
  const Credentials a = AddTenant("a");
  Node other(log_, 2, {.quota_bytes = kQuota});
  for (int i = 0; i < 3; ++i) {
    StartPut(node_, fmt::format("a/here{}", i), 1 << 20, a);
    StartPut(other, fmt::format("a/there{}", i), 1 << 20, a);
  }
  other.Settle();
  node_.Settle();
  EXPECT_EQ(store().keys->tree().totals().keys, 3);
  EXPECT_EQ(Put("k", 500'000, root_), "");
}

TEST_F(IsolationTest, BelowTheFeatureLevelCommandsKeepTheirFormatAndTenantsTheirShare) {
  const Credentials a = AddTenant("a");
  node_.member_status.feature_level = 3;
  const std::size_t first = log_.entries.size();
  EXPECT_EQ(FillUp("a/", a), errors::kOverQuota.message);
  for (int i = 0; i < 30; ++i) ASSERT_EQ(Put("k", 100'000, root_), "");
  for (std::size_t i = first; i < log_.entries.size(); ++i) {
    const Command command = DecodeCommand(log_.entries[i].data.view()).value();
    EXPECT_TRUE(!command.limits && command.op <= Op::kImport);
  }
}

TEST_F(IsolationTest, TheOldestHistoryMakesRoomAndAnEventSaysSoOnce) {
  for (int i = 0; i < 200; ++i) ASSERT_EQ(Put("k", 100'000, root_), "");
  EXPECT_LE(store().bytes(), kQuota + kQuota / 4);
  EXPECT_FALSE(Readable("k", 2));
  EXPECT_TRUE(Readable("k", revision() - 30)) << "no more goes than is needed";
  const std::string& events = node_.log.text;
  EXPECT_TRUE(Has(events, "to make room"));
  EXPECT_EQ(events.find("to make room"), events.rfind("to make room"));
}

TEST_F(IsolationTest, AWriteThatNeedsMostOfTheHistorysRoomWaitsForIt) {
  for (int i = 0; i < 40; ++i) Put("k", 100'000, root_);
  EXPECT_EQ(Put("large", 1'500'000, root_), "");
  EXPECT_TRUE(store().alarms.empty());
}

TEST_F(IsolationTest, RoomIsTakenFromWhoeverHasTheMostHistory) {
  const Credentials a = AddTenant("a");
  const Credentials b = AddTenant("b", "max_bytes: 300000");
  for (int i = 0; i < 8; ++i) Put("b/k", 100'000, b);
  Put("k", 1, root_);
  Put("k", 2, root_);
  for (int i = 0; i < 100; ++i) ASSERT_EQ(Put("a/k", 100'000, a), "");
  EXPECT_TRUE(Readable("k", 10));
  for (int i = 0; i < 100; ++i) ASSERT_EQ(Put("k", 100'000, root_), "");
  EXPECT_FALSE(Readable("k", 10));
  EXPECT_TRUE(Readable("b/k", 2));
  Node follower(log_, 2);
  EXPECT_EQ(follower.machine.store().digest(), store().digest());
}

TEST_F(IsolationTest, ADeletionAloneCostsNoHistory) {
  const Credentials a = AddTenant("a");
  FillUp("a/", a);
  const std::int64_t before = revision();
  Ask(kDeleteRange, "key: 'a/' range_end: 'a0'", a);
  node_.Pass(1h);
  EXPECT_TRUE(Readable("a/00001", before));
}

TEST_F(IsolationTest, DeletionsThatFillTheStoreDoNotStopIt) {
  const std::string name(500'000, 'k');
  for (int i = 0; i < 8; ++i) ASSERT_EQ(Put(name + std::to_string(i), 0, root_), "");
  EXPECT_EQ(Ask(kDeleteRange, "key: 'k' range_end: 'l'", root_), "deleted: 8");
  EXPECT_EQ(Put("first", 1'400'000, root_), "");
  EXPECT_EQ(Put("second", 1'400'000, root_), "");
}

TEST_F(IsolationTest, AStalledReaderDoesNotKeepTheHistoryThatWritesNeed) {
  const Credentials a = AddTenant("a");
  for (int i = 0; i < 8; ++i) Put(fmt::format("a/{}", i), 100'000, a);
  const TextCallPtr reader = node_.Start(kRangeStream, "key: 'a/' range_end: 'a0'", a);
  reader->room = false;
  for (int i = 0; i < 100; ++i) ASSERT_EQ(Put("a/0", 100'000, a), "");
  EXPECT_EQ(reader->status.error().message, errors::kCompacted.message);
}

TEST_F(IsolationTest, LiveKeysRaiseTheAlarmAndDeletingThemClearsIt) {
  EXPECT_EQ(FillUp("k", root_), errors::kNoSpace.message);
  node_.Pass(1min);
  EXPECT_TRUE(store().Alarmed(Alarm::kNoSpace));
  Ask(kDeleteRange, "key: 'k00001' range_end: 'k00004'", root_);
  EXPECT_EQ(Put("again", 100'000, root_), "");
}

TEST_F(IsolationTest, AnAlarmFromAnEarlierReleaseIsClearedButNotAnOperators) {
  node_.member_status.feature_level = 3;
  Ask(kAlarm, "action: ACTIVATE alarm: NOSPACE memberID: 9", root_);
  EXPECT_EQ(Put("k", 1, root_), errors::kNoSpace.message);
  node_.member_status.feature_level = 4;
  node_.Settle();
  EXPECT_EQ(Put("k", 1, root_), "");

  Ask(kAlarm, "action: ACTIVATE alarm: NOSPACE memberID: 1", root_);
  const auto loader = node_.machine.Load();
  const auto reader = node_.machine.Pin();
  for (std::string chunk; reader->Next(64, chunk); chunk.clear()) {
    ASSERT_TRUE(loader->Add(chunk).ok());
  }
  ASSERT_TRUE(loader->Finish().ok());
  loader->Install();
  node_.Pass(1min);
  EXPECT_EQ(Put("k", 1, root_), errors::kNoSpace.message);
  Ask(kAlarm, "action: DEACTIVATE alarm: NOSPACE memberID: 1", root_);
  EXPECT_EQ(Put("k", 1, root_), "");
}

TEST_F(IsolationTest, APurgeLeavesNoKeyNameAtAnyRevision) {
  const Credentials a = AddTenant("a");
  Put("a/private-1", 1, a);
  Put("a/private-2", 1, a);
  const TextCallPtr current = node_.Start(kWatch, "", root_);
  current->Say("create_request { key: 'a/' range_end: 'a0' }");
  Ask(kDeleteRange, "key: 'a/private-1'", a);
  Ask(kTenantRemove, "name: 'a' purge: true", root_);
  EXPECT_TRUE(Has(current->All(), "a/private-2")) << "a watcher that was there sees the deletion";
  current->Cancel();
  const Credentials next = AddTenant("a");
  for (std::int64_t at = 1; at <= revision(); ++at) {
    const TextCallPtr watch = node_.Start(kWatch, "", next);
    watch->Say(fmt::format(
        "create_request {{ key: 'a/' range_end: 'a0' prev_kv: true start_revision: {} }}", at));
    const auto read = Ask(kRange, fmt::format("key: 'a/' range_end: 'a0' revision: {}", at), next);
    EXPECT_FALSE(Has(watch->All() + read, "private")) << at;
    watch->Cancel();
  }
}

class StopWhenFullTest : public IsolationTest {
 protected:
  StopWhenFullTest() : IsolationTest({.quota_bytes = kQuota, .compact_when_full = false}) {}
};

TEST_F(StopWhenFullTest, HistoryStaysAndStopsWritesUntilItIsCompacted) {
  while (Put("k", 100'000, root_).empty()) ASSERT_LT(revision(), 50);
  EXPECT_TRUE(store().Alarmed(Alarm::kNoSpace));
  EXPECT_TRUE(Readable("k", 2));
  Ask(kCompact, fmt::format("revision: {} physical: true", revision()), root_);
  node_.Settle();
  EXPECT_EQ(Put("k", 100'000, root_), "");
}

TEST_F(StopWhenFullTest, ATenantsHistoryStopsOnlyThatTenant) {
  const Credentials a = AddTenant("a");
  while (Put("a/k", 100'000, a).empty()) ASSERT_LT(revision(), 50);
  EXPECT_EQ(Put("b/k", 100'000, AddTenant("b")), "");
  EXPECT_EQ(Put("k", 100'000, root_), "");
}
}  // namespace
}  // namespace holdfast::fixture
