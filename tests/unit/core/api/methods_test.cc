#include "core/api/methods.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/maintenance.pb.h"

namespace holdfast {
namespace {
using enum Method;
using enum MemberState;
using testing::UnorderedElementsAre;

std::vector<Method> Where(MemberState state, bool answered) {
  std::vector<Method> methods;
  for (const MethodInfo& row : AllMethods()) {
    if (MayAnswer(state, row.method) == answered) methods.push_back(row.method);
  }
  return methods;
}

TEST(MethodsTest, EachStateAnswersOnlyWhatItCanKnow) {
  EXPECT_THAT(Where(kUnbootstrapped, true), UnorderedElementsAre(kHealth, kClusterInit));
  EXPECT_THAT(Where(kJoining, true), UnorderedElementsAre(kHealth, kClusterInit));
  EXPECT_THAT(Where(kCatchingUp, true),
              UnorderedElementsAre(kHealth, kClusterInit, kMetrics, kStatus));
  EXPECT_THAT(Where(kServing, false), testing::IsEmpty());
  EXPECT_THAT(Where(kDegraded, false), UnorderedElementsAre(kWatch, kLeaseKeepAlive));
  EXPECT_THAT(Where(kRepairing, true),
              UnorderedElementsAre(kHealth, kClusterInit, kMetrics, kStatus, kDescribe, kMemberList,
                                   kResync, kVerify, kEvents, kTop));
  EXPECT_THAT(Where(kFenced, true), UnorderedElementsAre(kHealth, kMetrics, kStatus, kSurvey));
  EXPECT_THAT(Where(kRemoved, true), UnorderedElementsAre(kHealth, kMetrics, kStatus));
}

TEST(MethodsTest, AMethodThatReadsIsIdempotent) {
  for (const MethodInfo& row : AllMethods()) {
    if (row.effect != Effect::kReads) continue;
    EXPECT_EQ(row.idempotency, Idempotency::kIdempotent) << row.path;
  }
}

TEST(MethodsTest, ATransactionWritesIfAnyBranchAtAnyDepthDoes) {
  etcdserverpb::TxnRequest txn;
  txn.add_compare()->set_key("a");
  txn.add_success()->mutable_request_range()->set_key("a");
  EXPECT_EQ(IdempotencyOf(kTxn, txn.SerializeAsString()), Idempotency::kIdempotent);
  txn.add_failure()->mutable_request_txn()->add_success()->mutable_request_put()->set_key("a");
  EXPECT_EQ(IdempotencyOf(kTxn, txn.SerializeAsString()), Idempotency::kWithSession);
  EXPECT_TRUE(IsWrite(kTxn, "\xff"));
}

TEST(MethodsTest, ListingAlarmsIsARead) {
  etcdserverpb::AlarmRequest alarm;
  EXPECT_FALSE(IsWrite(kAlarm, alarm.SerializeAsString()));
  alarm.set_action(etcdserverpb::AlarmRequest::DEACTIVATE);
  EXPECT_TRUE(IsWrite(kAlarm, alarm.SerializeAsString()));
}
}  // namespace
}  // namespace holdfast
