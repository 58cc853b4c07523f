#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/lease_ttl.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;

class KeepAliveTest : public testing::Test {
 protected:
  KeepAliveTest() {
    leader_.Ask(kLeaseGrant, "ID: 7 TTL: 10");
    leader_.Ask(kPut, "key: 'lock' lease: 7");
    follower_.Settle();
  }
  void TearDown() override { stream_->Cancel(); }

  // The follower proposes what it has, and applies that only after `time`.
  void CommitAfter(Duration time) {
    follower_.lagging = true;
    follower_.Settle();
    leader_.Settle();
    log_.elapsed += time;
    follower_.lagging = false;
    follower_.Turn();
    follower_.lagging = true;
    follower_.Settle();
  }
  void ExpectHeldFor(Duration time) {
    leader_.Pass(time - 1ms);
    EXPECT_EQ(leader_.Ask(kRange, "key: 'lock' count_only: true"), "count: 1");
    leader_.Pass(1s + 1ms);
    EXPECT_EQ(leader_.Ask(kRange, "key: 'lock' count_only: true"), "");
  }

  SharedLog log_;
  Node leader_{log_, 1};
  Node follower_{log_, 2};
  TextCallPtr stream_ = follower_.Run(kLeaseKeepAlive, "");
};

TEST_F(KeepAliveTest, APromptAnswerHoldsForTheWholeTtl) {
  stream_->Say("ID: 7");
  CommitAfter(kLeaseGrace);
  EXPECT_EQ(stream_->All(), "ID: 7 TTL: 10\n");
  ExpectHeldFor(10s);
}

TEST_F(KeepAliveTest, ALateRenewalIsRepeatedAndAnswersKeepTheirOrder) {
  for (const char* lease : {"ID: 5", "ID: 7", "ID: 6"}) stream_->Say(lease);
  CommitAfter(8s);
  EXPECT_EQ(stream_->All(), "ID: 5\n");
  CommitAfter(1ms);
  EXPECT_EQ(stream_->All(), "ID: 5\nID: 7 TTL: 10\nID: 6\n");
  ExpectHeldFor(10s);
}

TEST_F(KeepAliveTest, ARenewalThatIsLateTwiceStatesWhatIsLeft) {
  stream_->Say("ID: 7");
  CommitAfter(4s);
  CommitAfter(4s);
  EXPECT_EQ(stream_->All(), "ID: 7 TTL: 6\n");
  ExpectHeldFor(6s);
}

TEST_F(KeepAliveTest, ALiveLeaseIsNeverAnsweredWithZero) {
  stream_->Say("ID: 7");
  for (int i = 0; i < 3; ++i) CommitAfter(9500ms);
  EXPECT_EQ(stream_->All(), "");
  CommitAfter(9s);
  EXPECT_EQ(stream_->All(), "ID: 7 TTL: 1\n");
  ExpectHeldFor(1s);
}

TEST_F(KeepAliveTest, APauseBetweenApplyingAndAnsweringCounts) {
  stream_->Say("ID: 7");
  follower_.Turn();
  leader_.Pass(1min);
  follower_.Settle();
  EXPECT_EQ(stream_->All(), "ID: 7\n") << "the lease ran out during the pause";
}

TEST_F(KeepAliveTest, ALateGrantIsRenewedBeforeItIsAnswered) {
  const TextCallPtr grant = follower_.Start(kLeaseGrant, "ID: 8 TTL: 20");
  leader_.Ask(kPut, "key: 'lock' lease: 8");
  CommitAfter(8s);
  EXPECT_EQ(grant->Outcome(), "open");
  CommitAfter(1ms);
  EXPECT_TRUE(grant->done());
  EXPECT_EQ(grant->All(), "ID: 8 TTL: 20\n");
  ExpectHeldFor(20s);
}

TEST_F(KeepAliveTest, AGrantWhoseLeaseRanOutMeanwhileIsNotASuccess) {
  follower_.lagging = true;
  const TextCallPtr grant = follower_.Run(kLeaseGrant, "ID: 8 TTL: 2");
  leader_.Settle();
  leader_.Pass(3s);
  follower_.lagging = false;
  follower_.Settle();
  EXPECT_EQ(grant->Outcome(), errors::kTimedOut.message);
}
}  // namespace
}  // namespace holdfast::fixture
