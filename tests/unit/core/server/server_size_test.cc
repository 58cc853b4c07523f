// Answers and states that are too large for one turn.
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/server/admission/incremental_calls.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;
using etcdserverpb::RangeRequest;

class PartedCall final : public TextCall {
 public:
  using TextCall::TextCall;
  std::size_t announced = 0;

 private:
  void DoAnnounce(std::size_t size) override { announced = size; }
};

class LargeRangeTest : public testing::Test {
 protected:
  static constexpr int kKeys = 300;

  LargeRangeTest() {
    for (int i = 0; i < kKeys; ++i) {
      etcdserverpb::PutRequest put;
      put.set_key(fmt::format("k{:03}", i * 7 % kKeys));
      put.set_value(std::string(40'000 + i, 'v'));
      node_.Start(Info(kPut, false), put.SerializeAsString());
    }
    node_.Settle();
    range_.set_key("k");
    range_.set_range_end("l");
  }

  static CallInfo Info(Method method, bool takes_parts) {
    return {method, std::make_shared<const Credentials>(), kNever, false, {}, takes_parts};
  }

  std::string WholeAnswer() {
    const TextCallPtr call = node_.Start(Info(kRange, false), range_.SerializeAsString());
    node_.Settle();
    return call->sent.at(0);
  }

  // For a client that reads nothing yet.
  std::shared_ptr<PartedCall> StartStalled() {
    auto call = std::make_shared<PartedCall>(Info(kRange, true), range_.SerializeAsString());
    call->room = false;
    node_.frontend->Serve(call);
    node_.Settle();
    return call;
  }

  void ReadRest(PartedCall& call) {
    call.room = true;
    call.NotifyRoom();
    node_.Settle();
    EXPECT_TRUE(call.done() && call.status.ok());
  }

  SharedLog log_;
  Node node_{log_, 1};
  RangeRequest range_;
};

TEST_F(LargeRangeTest, LeavesInSmallPartsAsTheClientReadsThoughItsKeysAreCompactedAway) {
  const std::string whole = WholeAnswer();
  const auto call = StartStalled();
  EXPECT_EQ(call->announced, whole.size());
  EXPECT_TRUE(call->sent.empty());
  node_.Ask(kDeleteRange, "key: 'k' range_end: 'l'");
  node_.Ask(kPut, "key: 'k150x'");
  node_.Ask(kCompact, fmt::format("revision: {}", kKeys + 3));
  ReadRest(*call);
  EXPECT_TRUE(absl::StrJoin(call->sent, "") == whole);
  for (const std::string& part : call->sent) EXPECT_LT(part.size(), 512 << 10);
}

TEST_F(LargeRangeTest, RestsBetweenItsSlicesOnlyWhileOthersCall) {
  const auto call = StartStalled();
  node_.Pass(1ms);
  node_.Ask(kRange, "key: 'other'");
  call->room = true;
  call->NotifyRoom();
  node_.Settle();
  const std::size_t parts = call->sent.size();
  EXPECT_EQ(parts, IncrementalCallScheduler::kStepsBetweenRests);
  node_.Pass(1ms);
  EXPECT_EQ(call->sent.size(), 2 * parts);
  node_.Pass(100ms);
  EXPECT_TRUE(call->done() && call->status.ok());
}

TEST_F(LargeRangeTest, KeepsItsOrderLimitAndFilter) {
  range_.set_sort_target(RangeRequest::MOD);
  range_.set_sort_order(RangeRequest::DESCEND);
  range_.set_limit(280);
  range_.set_min_mod_revision(10);
  const auto call = StartStalled();
  ReadRest(*call);
  EXPECT_GT(call->sent.size(), 1);
  EXPECT_TRUE(absl::StrJoin(call->sent, "") == WholeAnswer());
}

TEST_F(LargeRangeTest, AClientThatStopsReadingIsDropped) {
  const auto call = StartStalled();
  node_.Pass(61s);
  EXPECT_EQ(call->Outcome(), errors::kDeadlineExceeded.message);
}

TEST(LoadedStateTest, KeysAreOnTheLeasesOfTheirNewestVersions) {
  SharedLog log;
  Node node(log, 1);
  for (const int id : {1, 2, 3}) node.Ask(kLeaseGrant, fmt::format("ID: {} TTL: 60", id));
  for (const char* put : {"key: 'moved' lease: 1", "key: 'moved' lease: 2", "key: 'freed' lease: 1",
                          "key: 'freed'", "key: 'deleted' lease: 1", "key: 'revoked' lease: 3",
                          "key: 'stays' lease: 1", "key: 'stays' lease: 1"}) {
    node.Ask(kPut, put);
  }
  node.Ask(kDeleteRange, "key: 'deleted'");
  node.Ask(kLeaseRevoke, "ID: 3");
  const std::size_t bytes = node.machine.bytes();

  const auto loader = node.machine.Load();
  const auto reader = node.machine.Pin();
  for (std::string chunk; reader->Next(64, chunk); chunk.clear())
    ASSERT_TRUE(loader->Add(chunk).ok());
  ASSERT_TRUE(loader->Finish().ok());
  loader->Install();
  EXPECT_EQ(node.Ask(kLeaseTimeToLive, "ID: 1 keys: true"),
            "ID: 1 TTL: 60 grantedTTL: 60 keys: \"stays\"");
  EXPECT_EQ(node.Ask(kLeaseTimeToLive, "ID: 2 keys: true"),
            "ID: 2 TTL: 60 grantedTTL: 60 keys: \"moved\"");
  EXPECT_EQ(node.machine.bytes(), bytes);
}
}  // namespace
}  // namespace holdfast::fixture
