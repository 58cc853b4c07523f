// The checks must themselves be able to say no.
#include "tests/sim/checks/linearizability.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "tests/sim/workload/watcher.h"

namespace holdfast::sim {
namespace {
using testing::HasSubstr;

// Key "k" gets "one" at 1 s, in revision 2, and "two" on lease 7 at 2 s.
class ChecksTest : public testing::Test {
 protected:
  ChecksTest() {
    history.Record(2, {one}, Instant(1s));
    history.Record(3, {two}, Instant(2s));
    Answer(Send("success { request_put { key: 'k' value: 'one' } }", 1s), 2, {{1}, {}, true});
    Answer(Send("success { request_put { key: 'k' value: 'two' lease: 7 } }", 2s), 3,
           {{1}, {}, true});
    leases.leases[7].promises = {{Instant(2s), Instant(3s), 2s}};
  }
  Operation& Send(const std::string& text, Duration began) {
    Operation& op = operations.emplace_back();
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &op.request));
    op.began = Instant(began);
    op.least_revision = history.RevisionBefore(op.began);
    return op;
  }
  static void Answer(Operation& op, std::int64_t revision, KvAnswer answer) {
    op.end = Operation::End::kDone;
    op.ended = op.began + 1s;
    op.revision = revision;
    op.answer = std::move(answer);
  }
  static void Refuse(Operation& op, const ErrorKind& error) {
    op.end = Operation::End::kRefused;
    op.ended = op.began + 1s;
    op.error = error;
  }
  std::string Check() { return CheckLinearizable(history, operations, leases, rules).value_or(""); }

  const std::string read = "success { request_range { key: 'k' } }";
  const std::string erase = "success { request_delete_range { key: 'k' } }";
  const Version one{"k", "one", 2, 2, 1}, two{"k", "two", 3, 2, 2, 7};
  Ledger history;
  std::vector<Operation> operations;
  LeaseCheck leases;
  KvRules rules;
};

TEST_F(ChecksTest, AnOldValueMayBeReadOnlyUntilTheNextIsApplied) {
  Answer(Send(read, 1500ms), 2, {{1, 1}, {one}});
  EXPECT_EQ(Check(), "");
  Answer(Send(read, 3s), 2, {{1, 1}, {one}});
  EXPECT_THAT(Check(), HasSubstr("a stale answer"));
}

TEST_F(ChecksTest, AnAnswerMustBeTheModels) {
  Answer(Send(read, 3s), 3, {{1, 1}, {one}});
  EXPECT_THAT(Check(), HasSubstr("does not fit"));
}

TEST_F(ChecksTest, NestedComparesSeeTheStateBeforeTheTransactionAndRangesItsWrites) {
  const Version three{"k", "three", 4, 2, 3};
  history.Record(4, {three}, Instant(3s));
  Operation& op = Send(
      "success { request_put { key: 'k' value: 'three' } } success { request_txn { compare { key: "
      "'k' target: VALUE value: 'two' } success { request_range { key: 'k' } } } }",
      3s);
  Answer(op, 4, {{1, 1, 1}, {three}, true});
  EXPECT_EQ(Check(), "");
  Answer(op, 4, {{1, 0}, {}, true});
  EXPECT_THAT(Check(), HasSubstr("does not fit"));
}

TEST_F(ChecksTest, ALostWriteIsFound) {
  Answer(Send("success { request_put { key: 'k' value: 'other' } }", 1500ms), 3, {{1}, {}, true});
  EXPECT_THAT(Check(), HasSubstr("is lost"));
  EXPECT_THAT(history.Record(3, {one}, Instant(4s)).value(), HasSubstr("is lost"));
}

TEST_F(ChecksTest, ARepeatedWriteIsFound) {
  history.Record(4, {{"k", "one", 4, 2, 3}}, Instant(3s));
  EXPECT_THAT(Check(), HasSubstr("applied twice"));
}

TEST_F(ChecksTest, AWriteWithNoAnswerMayBeAppliedButARefusedOneMayNot) {
  history.Record(4, {{"k", "three", 4, 2, 3}}, Instant(3s));
  Operation& op = Send("success { request_put { key: 'k' value: 'three' } }", 3s);
  EXPECT_EQ(Check(), "");
  Refuse(op, errors::kNoLeader);
  EXPECT_THAT(Check(), HasSubstr("though it was refused"));
}

TEST_F(ChecksTest, AQuotaRefusesJustTheWritesThatGoBeyondIt) {
  rules.quota = {"k", 1, 100};
  Refuse(Send("success { request_put { key: 'k2' value: 'a' } }", 3s), errors::kOverQuota);
  EXPECT_EQ(Check(), "");
  rules.quota.max_keys = 2;
  EXPECT_THAT(Check(), HasSubstr("for no reason"));
  rules.quota.max_bytes = 3;
  EXPECT_THAT(Check(), HasSubstr("should fail"));
}

TEST_F(ChecksTest, AKeyGoesOnlyWithADeleteOrALeaseThatHasRunOut) {
  history.Record(4, {{"k", "", 4}}, Instant(4500ms));
  EXPECT_THAT(Check(), HasSubstr("ended early"));
  Send(erase, 5s);
  EXPECT_THAT(Check(), HasSubstr("ended early"));
  Send(erase, 4s);
  EXPECT_EQ(Check(), "");
  operations.pop_back();
  leases.leases[7].promises[0].answered = Instant(2500ms);
  EXPECT_EQ(Check(), "");
}

TEST_F(ChecksTest, AStallDoesNotCountAgainstALeaseAndAClockJumpDoes) {
  leases.stalls = {{Instant(2s), Instant(9s)}};
  EXPECT_THAT(leases.CheckEnd(7, Instant(9s)).value(), HasSubstr("nothing could commit"));
  EXPECT_FALSE(leases.CheckEnd(7, Instant(10s)));
  leases.clock_jumps = {{Instant(1s), 1h}};
  EXPECT_TRUE(leases.CheckEnd(7, Instant(9s)));
  leases.clock_jumps = {{Instant(3s), 1h}};
  EXPECT_FALSE(leases.CheckEnd(7, Instant(9s)));
}

TEST_F(ChecksTest, ALockHasOneHolderAndItsTokensRise) {
  leases.holdings = {{7, 3, Instant(2s), Instant(2s)}, {8, 4, Instant(4s), Instant(4s)}};
  EXPECT_THAT(leases.Check(history).value(), HasSubstr("two holders"));
  leases.holdings[0].released = Instant(3s);
  EXPECT_FALSE(leases.Check(history));
  leases.holdings[1].fencing_token = 2;
  EXPECT_THAT(leases.Check(history).value(), HasSubstr("fencing token"));
}

TEST_F(ChecksTest, AWatchMayMissAndRepeatNothing) {
  EXPECT_FALSE(CheckWatch(history, {"k", 2, 3, {one, two}}));
  EXPECT_TRUE(CheckWatch(history, {"k", 2, 3, {two}}));
  EXPECT_TRUE(CheckWatch(history, {"k", 2, 3, {one, one, two}}));
}
}  // namespace
}  // namespace holdfast::sim
