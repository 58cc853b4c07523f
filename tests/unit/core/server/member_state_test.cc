#include <gtest/gtest.h>

#include <set>

#include "core/api/errors.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;
using enum MemberState;

class MemberStateTest : public testing::Test {
 protected:
  void Become(MemberState state) {
    follower_.member_status.state = state;
    follower_.member_status.problem = "the reason";
  }
  void LoseTheLeader() {
    Become(kDegraded);
    follower_.member_status.leader = kNoMember;
  }

  SharedLog log_;
  Node leader_{log_, 1};
  Node follower_{log_, 2};
};

TEST_F(MemberStateTest, AMemberWithoutTheClustersStoreSendsCallersElsewhere) {
  for (const MemberState state : {kCatchingUp, kFenced, kRemoved}) {
    Become(state);
    for (const MethodInfo& info : AllMethods()) {
      if (MayAnswer(state, info.method)) continue;
      const TextCallPtr call = follower_.Run(info.method, "");
      ASSERT_EQ(call->Outcome(), errors::kUnhealthy.message) << info.path;
      EXPECT_EQ(call->status.error().detail, "the reason");
      EXPECT_TRUE(call->evicted);
    }
    EXPECT_EQ(follower_.Ask(kHealth, ""), "problem: \"the reason\"");
    EXPECT_EQ(follower_.Ask(kHealth, "serializable: true"), "") << "alive, but not ready";
    const std::string status = follower_.Ask(kStatus, "");
    EXPECT_TRUE(Has(status, "errors: \"the reason\"")) << status;
    EXPECT_FALSE(Has(status, "dbSize")) << status;
  }
  EXPECT_TRUE(log_.entries.empty());
}

TEST_F(MemberStateTest, AMemberThatIsCatchingUpFoundsNothing) {
  Become(kCatchingUp);
  EXPECT_EQ(follower_.Ask(kClusterInit, ""), "this member is in a cluster already");
}

TEST_F(MemberStateTest, FencingEndsTheCallsThatWaitAndTheStreamsThatAreOpen) {
  leader_.Ask(kPut, "key: 'a'");
  follower_.lagging = true;
  std::vector calls{follower_.Run(kWatch, ""), follower_.Run(kLeaseKeepAlive, ""),
                    follower_.Run(kRange, "key: 'a'"), follower_.Run(kHealth, "")};
  Become(kDegraded);
  follower_.Settle();
  calls.insert(calls.begin(), follower_.Run(kFeed, ""));
  ASSERT_FALSE(calls.front()->done());
  Become(kFenced);
  follower_.lagging = false;
  follower_.Settle();
  EXPECT_EQ(calls.back()->Outcome(), "problem: \"the reason\"");
  calls.pop_back();
  for (const TextCallPtr& call : calls) EXPECT_EQ(call->Outcome(), errors::kUnhealthy.message);
}

// The methods that are left out here show only what was open to all when it was written.
TEST_F(MemberStateTest, AMemberThatMissedAuthBeingTurnedOnLetsNoAnonymousCallThrough) {
  const std::set kLeftOut{kClusterInit, kDowngrade, kLock,   kUnlock,  kCampaign,
                          kProclaim,    kLeader,    kResign, kObserve, kLeaseKeepAlive};
  const std::map<Method, std::string> requests{{kRange, "key: 'a'"},
                                               {kRangeStream, "key: 'a'"},
                                               {kPut, "key: 'a'"},
                                               {kListChanges, "key: 'a'"},
                                               {kEnrolTokenRevoke, "id: '0123456789abcdef'"},
                                               {kDeleteRange, "key: 'a'"},
                                               {kTxn, "success { request_range { key: 'a' } }"}};
  follower_.lagging = true;
  leader_.Ask(kAuthInit, "");
  std::vector<TextCallPtr> calls;
  for (const MethodInfo& info : AllMethods()) {
    if (info.permission == Permission::kAnybody || kLeftOut.contains(info.method)) continue;
    // These members have no CA, and refuse them whoever asks.
    if (info.method == kEnrolTokenCreate || info.method == kAuthorityReplace) continue;
    calls.push_back(
        follower_.Run(info.method, requests.contains(info.method) ? requests.at(info.method) : ""));
  }
  const TextCallPtr list = follower_.Run(kMemberList, "linearizable: true");
  follower_.Pass(2s);
  follower_.lagging = false;
  follower_.Settle();
  for (const TextCallPtr& call : calls) {
    EXPECT_EQ(call->Outcome(), errors::kUserEmpty.message) << ActionName(call->info().method);
  }
  EXPECT_TRUE(list->done() && follower_.listed_briefly);
}

TEST_F(MemberStateTest, ASnapshotThatTurnsAuthOnStopsTheCallsThatWereLetIn) {
  follower_.lagging = true;
  leader_.Ask(kAuthInit, "");
  const TextCallPtr add = follower_.Run(kMemberAdd, "");
  const TextCallPtr watch = follower_.Run(kWatch, "");
  watch->Say("create_request { key: 'a' }");
  follower_.Settle();
  const auto reader = leader_.machine.Pin();
  const auto loader = follower_.machine.Load();
  for (std::string chunk; reader->Next(1 << 20, chunk); chunk.clear()) {
    ASSERT_TRUE(loader->Add(chunk).ok());
  }
  ASSERT_TRUE(loader->Finish().ok());
  loader->Install();
  follower_.member_status.applied = leader_.member_status.applied;
  follower_.Settle();
  EXPECT_EQ(add->Outcome(), errors::kUserEmpty.message);
  EXPECT_TRUE(Has(watch->All(), "canceled: true")) << watch->All();
  watch->Cancel();
}

TEST_F(MemberStateTest, ABackupWaitsUntilTheMemberHasCaughtUp) {
  follower_.lagging = true;
  leader_.Ask(kPut, "key: 'the-latest-key'");
  const TextCallPtr backup = follower_.Run(kSnapshot, "");
  follower_.Pass(2s);
  EXPECT_TRUE(backup->sent.empty());
  follower_.lagging = false;
  follower_.Settle();
  EXPECT_TRUE(backup->done() && Has(backup->All(), "the-latest-key"));
}

TEST_F(MemberStateTest, WithoutAQuorumABackupCanBeSavedButTheMembersCannotBeChanged) {
  leader_.Ask(kPut, "key: 'the-latest-key'");
  follower_.Settle();
  follower_.lagging = true;
  leader_.Ask(kPut, "key: 'unheard-of'");
  LoseTheLeader();
  follower_.member_status.committed = follower_.member_status.applied + 1;
  const TextCallPtr backup = follower_.Run(kSnapshot, "");
  const TextCallPtr remove = follower_.Run(kMemberRemove, "");
  follower_.Pass(2s);
  EXPECT_TRUE(backup->sent.empty()) << "it knows that it is behind";
  follower_.member_status.committed = follower_.member_status.applied;
  follower_.Settle();
  EXPECT_TRUE(backup->done() && Has(backup->All(), "the-latest-key"));
  EXPECT_EQ(remove->Outcome(), "open");
}

TEST_F(MemberStateTest, AMemberUnderRepairResyncsNoOther) {
  Become(kRepairing);
  follower_.member_status.corrupt = true;
  EXPECT_EQ(follower_.Ask(kResync, "member: 1"), errors::kUnhealthy.message);
  EXPECT_EQ(follower_.Ask(kResync, "member: 2"), "");
}
}  // namespace
}  // namespace holdfast::fixture
