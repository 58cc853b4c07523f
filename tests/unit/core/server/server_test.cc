#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;

void Fill(Node& node, int keys, std::size_t value_size) {
  for (int i = 0; i < keys; ++i) {
    node.Start(kPut, fmt::format("key: 'k{:05}' value: '{}'", i, std::string(value_size, 'v')));
  }
  node.Settle();
}

class FrontendTest : public testing::Test {
 protected:
  SharedLog log_;
  Node node_{log_, 1};
};

TEST_F(FrontendTest, ALinearizableReadWaitsForALaggingMemberAndASerializableOneDoesNot) {
  Node follower(log_, 2);
  follower.lagging = true;
  node_.Ask(kPut, "key: 'a' value: '1'");
  const TextCallPtr read = follower.Run(kRange, "key: 'a' count_only: true");
  EXPECT_EQ(read->Outcome(), "open");
  EXPECT_EQ(follower.Ask(kRange, "key: 'a' serializable: true"), "");
  EXPECT_TRUE(Has(follower.Ask(kStatus, ""), "version"));
  follower.lagging = false;
  follower.Settle();
  EXPECT_EQ(read->Outcome(), "count: 1");
}

TEST_F(FrontendTest, EveryMethodSurvivesBytesThatAreNoMessage) {
  const auto nobody = std::make_shared<const Credentials>();
  for (const MethodInfo& info : AllMethods()) {
    const TextCallPtr call = node_.Start({info.method, nobody, kNever, false, {}}, "\xff\xff\xff");
    if (info.shape == CallShape::kBothStream) call->Deliver("\xff\xff\xff");
    node_.Settle();
    EXPECT_TRUE(call->done()) << info.path;
  }
  EXPECT_EQ(node_.machine.revision(), Revision(1));
}

TEST_F(FrontendTest, ATransactionMayNestOnlySoDeep) {
  const auto nested = [](int depth) {
    std::string text = "success { request_put { key: 'a' } }";
    while (--depth > 0) text = "success { request_txn { " + text + " } }";
    return text;
  };
  EXPECT_TRUE(Has(node_.Ask(kTxn, nested(32)), "response_put"));
  EXPECT_EQ(node_.Ask(kTxn, nested(33)), errors::kTooManyOperations.message);
  EXPECT_EQ(node_.Ask(kTxn, nested(200)), errors::kMalformed.message);
}

TEST_F(FrontendTest, ATransactionCannotWalkALargeRangeOverAndOver) {
  Fill(node_, 9000, 1);
  std::string walks;
  for (int i = 0; i < 128; ++i)
    walks += "success { request_delete_range { key: 'k' range_end: 'l' } }";
  EXPECT_EQ(node_.Ask(kTxn, walks), errors::kTooManyOperations.message);
  EXPECT_EQ(node_.machine.store().keys->tree().totals().keys, 9000);
}

TEST_F(FrontendTest, ARangeInThePastCountsTheKeysThatItPassesOver) {
  Fill(node_, 9000, 1);
  const auto ranges = [](int count, const std::string& options) {
    std::string all;
    for (int i = 0; i < count; ++i)
      all += "success { request_range { key: 'k' range_end: 'l' " + options + " } }";
    return all;
  };
  // Costly transactions are spaced out in time.
  const auto ask = [&](const std::string& txn) {
    node_.Pass(1s);
    return node_.Ask(kTxn, txn);
  };
  constexpr std::string_view kTooMany = errors::kTooManyOperations.message;
  EXPECT_TRUE(Has(ask(ranges(128, "limit: 1")), "succeeded"));
  EXPECT_TRUE(Has(ask(ranges(100, "revision: 1")), "succeeded"));
  for (const std::string options : {"", "limit: 1", "count_only: true"})
    EXPECT_EQ(ask(ranges(128, "revision: 1 " + options)), kTooMany) << options;

  // Keys that have gone again are in no count.
  node_.Ask(kDeleteRange, "key: 'k' range_end: 'l'");
  const std::string nested = "success { request_txn { " + ranges(64, "revision: 1") + " } }";
  EXPECT_TRUE(Has(ask(nested + nested), "succeeded"));
  EXPECT_EQ(ask(nested + nested + nested), kTooMany);
}

TEST_F(FrontendTest, ADeleteWhoseOldValuesWouldNotFitInItsAnswerDeletesNothing) {
  for (int i = 0; i < 270; ++i)
    node_.Ask(kPut, fmt::format("key: 'k{}' value: '{}'", i, std::string(1'000'000, 'v')));
  const std::string all = "key: 'k' range_end: 'l'";
  EXPECT_EQ(node_.Ask(kDeleteRange, all + " prev_kv: true"), errors::kAnswerTooLarge.message);
  EXPECT_EQ(node_.machine.store().keys->tree().totals().keys, 270);
  EXPECT_TRUE(Has(node_.Ask(kDeleteRange, all), "deleted: 270"));
}

TEST_F(FrontendTest, ATransactionCannotBuildAHugeAnswerFromOneLargeValue) {
  const std::string put = fmt::format("key: 'z' value: '{}'", std::string(1'000'000, 'v'));
  const auto many = [](const std::string& range) {
    std::string twenty;
    std::string all;
    for (int i = 0; i < 20; ++i) twenty += "success { request_range { " + range + " } }";
    for (int i = 0; i < 20; ++i) all += "success { request_txn { " + twenty + " } }";
    return all;
  };
  constexpr std::string_view kTooLarge = errors::kAnswerTooLarge.message;
  EXPECT_EQ(node_.Ask(kTxn, "success { request_put { " + put + " } }" + many("key: 'z'")),
            kTooLarge);
  node_.Ask(kPut, put);
  node_.Ask(kPut, "key: 'y'");
  const std::string one = "key: 'y' range_end: 'zz' limit: 1";
  EXPECT_TRUE(Has(node_.Ask(kTxn, many(one)), "succeeded"));
  node_.Pass(1s);  // Costly transactions are spaced out in time.
  EXPECT_EQ(node_.Ask(kTxn, many(one + " sort_order: DESCEND")), kTooLarge);
  node_.Pass(1s);
  EXPECT_EQ(node_.Ask(kTxn, "success { request_delete_range { key: 'y' } }" + many(one)),
            kTooLarge);
}

TEST_F(FrontendTest, ALargeRangeTakesManyTurnsAndShowsOneRevision) {
  Fill(node_, 2000, 1000);
  const TextCallPtr list = node_.Start(kRange, "key: 'k' range_end: 'l'");
  node_.Turn();
  ASSERT_FALSE(list->done());
  node_.Start(kDeleteRange, "key: 'k' range_end: 'l'");
  node_.Start(kCompact, "revision: 2002");
  node_.Settle();
  EXPECT_TRUE(Has(list->Outcome(), "k01999"));
  EXPECT_TRUE(list->Outcome().ends_with("count: 2000"));
  // Once the read has let go, compaction frees the values.
  node_.Pass(1s);
  EXPECT_LT(node_.machine.bytes(), 2000 * 200);
}

TEST_F(FrontendTest, ALargeDeleteAnswersWithWhatItsTransactionPutFirst) {
  Fill(node_, 1000, 1000);
  const std::string answer = node_.Ask(kTxn, R"(
      success { request_put { key: 'z' value: 'just put' } }
      success { request_delete_range { key: 'k' range_end: '\0' prev_kv: true } })");
  EXPECT_TRUE(Has(answer, "deleted: 1001"));
  EXPECT_TRUE(Has(answer, "just put"));
}

TEST_F(FrontendTest, WhatMustPassTheKeysOfItsOwnDeleteIsChargedForThem) {
  Fill(node_, 20000, 1);
  std::string txn = "success { request_delete_range { key: 'k' range_end: 'l' } }";
  for (int i = 0; i < 127; ++i)
    txn += "success { request_range { key: 'k' range_end: 'l' count_only: true } }";
  EXPECT_EQ(node_.Ask(kTxn, txn), errors::kTooManyOperations.message);
}

TEST_F(FrontendTest, ARangeStreamWaitsForRoomAndEndsWithTheCount) {
  Fill(node_, 2000, 1000);
  const TextCallPtr stream = node_.Start(kRangeStream, "key: 'k' range_end: 'l' limit: 1500");
  stream->room = false;
  node_.Settle();
  EXPECT_EQ(stream->sent.size(), 1);
  stream->room = true;
  stream->NotifyRoom();
  node_.Settle();
  EXPECT_TRUE(stream->done());
  EXPECT_GT(stream->sent.size(), 4);
  EXPECT_TRUE(Has(stream->Outcome(), "more: true count: 2000"));
  EXPECT_TRUE(Has(stream->All(), "k01499"));
  EXPECT_FALSE(Has(stream->All(), "k01500"));
}

TEST_F(FrontendTest, AReaderThatStopsCannotPinHistoryForEver) {
  Fill(node_, 1000, 1000);
  const TextCallPtr stream = node_.Start(kRangeStream, "key: 'k' range_end: 'l'");
  stream->room = false;
  node_.Settle();
  node_.Ask(kDeleteRange, "key: 'k' range_end: 'l'");
  node_.Ask(kCompact, "revision: 1002");
  EXPECT_EQ(node_.Ask(kRange, "key: 'k00001' revision: 1001"), errors::kCompacted.message);
  EXPECT_GT(node_.machine.bytes(), 1000 * 1000);
  node_.Pass(61s);
  EXPECT_EQ(stream->Outcome(), errors::kDeadlineExceeded.message);
  EXPECT_LT(node_.machine.bytes(), 1000 * 200);
}

TEST_F(FrontendTest, AWatcherSeesWhatIsWrittenAndCompactedInOneTurn) {
  node_.Ask(kPut, "key: 'a' value: 'old'");
  const TextCallPtr watch = node_.Start(kWatch, "");
  watch->Say("create_request { key: 'a' prev_kv: true }");
  node_.Settle();
  node_.Start(kPut, "key: 'a' value: 'new'");
  node_.Start(kPut, "key: 'b'");
  node_.Ask(kCompact, "revision: 4");
  EXPECT_TRUE(Has(watch->Outcome(), "\"new\""));
  EXPECT_TRUE(Has(watch->Outcome(), "\"old\""));
  watch->Cancel();
}

TEST_F(FrontendTest, ALeaseLastsWhileItIsRenewedAndExpiresOnlyWhenTheLeaderMay) {
  node_.Ask(kLeaseGrant, "ID: -7 TTL: 10");
  node_.Ask(kPut, "key: 'a' lease: -7");
  const TextCallPtr renewals = node_.Start(kLeaseKeepAlive, "");
  node_.Pass(9s);
  renewals->Say("ID: -7");
  node_.Settle();
  EXPECT_EQ(renewals->Outcome(), "ID: -7 TTL: 10");
  node_.Pass(9s);
  EXPECT_EQ(node_.Ask(kLeaseTimeToLive, "ID: -7"), "ID: -7 TTL: 1 grantedTTL: 10");
  node_.member_status.may_expire = false;
  node_.Pass(5s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a' count_only: true"), "count: 1");
  node_.member_status.may_expire = true;
  node_.Settle();
  EXPECT_EQ(node_.Ask(kRange, "key: 'a' count_only: true"), "");
  renewals->Say("ID: -7");
  renewals->HalfClose();
  node_.Settle();
  EXPECT_EQ(renewals->Outcome(), "ID: -7");
  EXPECT_TRUE(renewals->done());
}

TEST_F(FrontendTest, ARenewalThatPrecedesAnExpiryInTheLogWins) {
  Node follower(log_, 2);
  node_.Ask(kLeaseGrant, "ID: 7 TTL: 10");
  log_.elapsed += 11s;
  const TextCallPtr renewals = follower.Start(kLeaseKeepAlive, "");
  renewals->Say("ID: 7");
  follower.Settle();
  const std::size_t before = log_.entries.size();
  node_.Settle();
  EXPECT_EQ(log_.entries.size(), before + 1) << "the leader should have proposed an expiry";
  EXPECT_EQ(node_.Ask(kLeaseTimeToLive, "ID: 7"), "ID: 7 TTL: 10 grantedTTL: 10");
  renewals->Cancel();
}

TEST_F(FrontendTest, TheRenewalsOfOneTurnShareAnEntry) {
  node_.Ask(kLeaseGrant, "ID: 7 TTL: 10");
  std::vector<TextCallPtr> streams;
  for (int i = 0; i < 100; ++i) {
    streams.push_back(node_.Start(kLeaseKeepAlive, ""));
    streams.back()->Say("ID: 7");
  }
  node_.Settle();
  EXPECT_EQ(log_.entries.size(), 2);
  for (const TextCallPtr& stream : streams) EXPECT_EQ(stream->All(), "ID: 7 TTL: 10\n");
}

TEST_F(FrontendTest, ASessionAppliesAWriteOnceWhereverItIsSentAgain) {
  Node other(log_, 2);
  EXPECT_EQ(node_.Ask(kOpenSession, ""), "session: 1");
  node_.Ask(kPut, "key: 'a' value: '0'");
  const std::string put = "key: 'a' value: '1' prev_kv: true";
  const std::string first = node_.Ask(kPut, put, {}, {1, 5, 5});
  EXPECT_EQ(other.Ask(kPut, put, {}, {1, 5, 5}), first);
  EXPECT_EQ(other.machine.revision(), Revision(3));
  // Once the floor has passed it, a straggler is refused.
  node_.Ask(kPut, "key: 'b'", {}, {1, 6, 6});
  EXPECT_EQ(other.Ask(kPut, put, {}, {1, 5, 5}), errors::kTimedOut.message);
  node_.Pass(12min);
  EXPECT_EQ(other.Ask(kPut, "key: 'b'", {}, {1, 6, 6}), errors::kSessionExpired.message);
  EXPECT_EQ(other.machine.revision(), Revision(4));
  EXPECT_FALSE(other.machine.NeedsClock());
}

TEST_F(FrontendTest, AnAnswerTooLargeToKeepIsNotAppliedAgain) {
  node_.Ask(kOpenSession, "");
  node_.Ask(kPut, fmt::format("key: 'a' value: '{}'", std::string(300'000, 'v')));
  const std::string put = "key: 'a' prev_kv: true";
  EXPECT_GT(node_.Ask(kPut, put, {}, {1, 1, 1}).size(), 300'000);
  EXPECT_EQ(node_.Ask(kPut, put, {}, {1, 1, 1}), errors::kTimedOut.message);
  EXPECT_EQ(node_.machine.revision(), Revision(3));
  // A member that nobody waits on builds less of such an answer, and must keep the same.
  node_.Ask(kPut, fmt::format("key: 'b' value: '{}'", std::string(150'000, 'v')));
  const std::string read = "success { request_range { key: 'b' } }";
  const std::string write = "success { request_put { key: 'c' } }";
  node_.Ask(kTxn, write + read, {}, {1, 2, 1});
  node_.Ask(kTxn, write + read + read + read, {}, {1, 3, 1});
  EXPECT_EQ(Node(log_, 2).machine.store().digest(), node_.machine.store().digest());
}

TEST_F(FrontendTest, AnUnfitMemberEndsItsStreamsAndSaysNoLeaderOnlyToThoseWhoAsked) {
  const auto nobody = std::make_shared<const Credentials>();
  const TextCallPtr strict = node_.Start({kLeaseKeepAlive, nobody, kNever, true, {}}, "");
  const TextCallPtr watch = node_.Start(kWatch, "");
  node_.member_status.leader = kNoMember;
  node_.Settle();
  EXPECT_FALSE(strict->done()) << "a mere election ends nothing";
  node_.member_status.state = MemberState::kDegraded;
  node_.member_status.problem = "it is cut off";
  node_.Settle();
  EXPECT_EQ(strict->Outcome(), errors::kNoLeader.message);
  EXPECT_EQ(watch->Outcome(), errors::kUnhealthy.message);
  EXPECT_TRUE(watch->evicted);
  EXPECT_EQ(node_.Ask(kWatch, ""), errors::kUnhealthy.message);
  EXPECT_EQ(node_.Ask(kHealth, ""), "problem: \"RAFT NO LEADER\"");
  EXPECT_EQ(node_.Ask(kHealth, "serializable: true"), "");
}

TEST_F(FrontendTest, ALearnerServesOnlyItsOwnCopy) {
  node_.member_status.learner = true;
  EXPECT_EQ(node_.Ask(kRange, "key: 'a' serializable: true"), "");
  EXPECT_EQ(node_.Ask(kRange, "key: 'a'"), errors::kNotForLearner.message);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a'"), errors::kNotForLearner.message);
  EXPECT_NE(node_.Ask(kRevisionAt, "key: 'a' serializable: true"), errors::kNotForLearner.message);
}

TEST_F(FrontendTest, TheCorruptAlarmStopsWritesAndExpiries) {
  node_.Ask(kLeaseGrant, "ID: 7 TTL: 10");
  node_.Ask(kPut, "key: 'a' lease: 7");
  node_.Ask(kAlarm, "action: ACTIVATE alarm: CORRUPT memberID: 1");
  EXPECT_EQ(node_.Ask(kDeleteRange, "key: 'a'"), errors::kCorrupt.message);
  node_.Pass(1min);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a' count_only: true"), "count: 1");
}

TEST_F(FrontendTest, AnEntryFromALaterReleaseIsNotUnderstood) {
  const auto understands = [&](std::string data) {
    return node_.machine.Understands(
        {Term(1), LogIndex(1), EntryKind::kCommand, {}, {}, SharedBytes(std::move(data))});
  };
  using namespace std::string_literals;
  EXPECT_TRUE(understands("\x01\x01\0\0\0"s));
  EXPECT_TRUE(understands("\x02\x01\0\0\0\0\0\0"s));
  EXPECT_FALSE(understands("\x03\x01\0\0\0\0\0\0"s));
  EXPECT_FALSE(understands("\x01\x7f\0\0\0"s));
}

TEST(FrontendQuotaTest, TheAlarmOfAFullMemberStopsWritesAtAMemberWithALargerQuota) {
  SharedLog log;
  Node node(log, 1, {.quota_bytes = 100'000, .compact_when_full = false});
  Node roomy(log, 2);
  const std::string put = fmt::format("key: 'a' value: '{}'", std::string(10'000, 'v'));
  int written = 0;
  while (node.Ask(kPut, put).empty()) ASSERT_LT(++written, 11) << "history must count";
  // The alarm is replicated, so a member's own quota does not change what an entry does.
  EXPECT_EQ(roomy.Ask(kPut, "key: 'b'"), errors::kNoSpace.message);
  EXPECT_EQ(node.Ask(kDeleteRange, "key: 'a'"), "deleted: 1");
  node.Ask(kCompact, fmt::format("revision: {}", Raw(node.machine.revision())));
  node.Ask(kAlarm, "action: DEACTIVATE alarm: NOSPACE memberID: 1");
  EXPECT_EQ(node.Ask(kPut, put), "");
  roomy.Settle();
  EXPECT_EQ(roomy.machine.store().digest(), node.machine.store().digest());
}

TEST(FrontendCompactionTest, ThePeriodicModeKeepsAWholePeriod) {
  SharedLog log;
  Node node(log, 1, {.auto_compaction_period = 10min});
  for (int minute = 0; minute < 30; ++minute) {
    node.Ask(kPut, "key: 'a'");
    node.Pass(1min);
  }
  EXPECT_EQ(node.Ask(kRange, "key: 'b' revision: 21"), "");
  EXPECT_EQ(node.Ask(kRange, "key: 'b' revision: 19"), errors::kCompacted.message);
}

TEST_F(FrontendTest, FreeingHistoryRestsBetweenSlicesOnlyWhileCallersAreAbout) {
  Fill(node_, 2000, 1);
  node_.Ask(kDeleteRange, "key: '\\0' range_end: '\\0'");
  node_.Ask(kPut, "key: 'last'");
  const TextCallPtr compaction = node_.Run(
      kCompact, fmt::format("revision: {} physical: true", Raw(node_.machine.revision())));
  for (int i = 0; i < 5; ++i) node_.Pass(1ms);
  EXPECT_FALSE(compaction->done());
  node_.Pass(100ms);
  EXPECT_EQ(compaction->Outcome(), "");
  EXPECT_LT(node_.machine.bytes(), 1000);
}

TEST(FrontendCompactionTest, TheRevisionModeKeepsThatManyRevisions) {
  SharedLog log;
  Node node(log, 1,
            {.auto_compaction_mode = CompactionMode::kRevision, .auto_compaction_revisions = 10});
  Fill(node, 99, 1);
  node.Pass(1s);
  EXPECT_EQ(node.Ask(kRange, "key: 'b' revision: 90"), "");
  EXPECT_EQ(node.Ask(kRange, "key: 'b' revision: 89"), errors::kCompacted.message);
}
}  // namespace
}  // namespace holdfast::fixture
