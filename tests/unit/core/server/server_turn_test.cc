// Requests that cover many keys or leases, and the work that they put in one turn.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/state/mvcc/work_counter.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;

class TurnWorkTest : public testing::Test {
 protected:
  static constexpr int kKeys = 24'000;
  static constexpr std::uint64_t kMaxWork = 10'000;
  static constexpr std::string_view kAll = "key: 'k' range_end: 'l'";

  void Send(Method method, const google::protobuf::MessageLite& request,
            const Credentials& shown = {}) {
    node_.Start({method, std::make_shared<const Credentials>(shown), kNever, false, {}},
                request.SerializeAsString());
    node_.Settle();
  }

  void Fill(int keys = kKeys, std::int64_t lease = 0, const Credentials& shown = {}) {
    for (int number = 0; number < keys;) {
      etcdserverpb::TxnRequest txn;
      while (txn.success_size() < 125) {
        etcdserverpb::PutRequest& put = *txn.add_success()->mutable_request_put();
        put.set_key(fmt::format("k{:05}", number++));
        put.set_lease(lease);
      }
      Send(kTxn, txn, shown);
    }
  }

  void GrantLeases(int count, std::int64_t ttl, const Credentials& shown = {}) {
    etcdserverpb::LeaseGrantRequest grant;
    grant.set_ttl(ttl);
    for (int id = 1; id <= count; ++id) {
      grant.set_id(id);
      Send(kLeaseGrant, grant, shown);
    }
  }

  void BoundedTurn() {
    const std::uint64_t before = WorkCounter::count();
    log_.elapsed += 10ms;
    node_.Turn();
    EXPECT_LT(WorkCounter::count() - before, kMaxWork);
  }

  TextCallPtr Begin(Method method, const std::string& request, const Credentials& shown = {},
                    SessionStamp stamp = {}) {
    const std::uint64_t before = WorkCounter::count();
    TextCallPtr call = node_.Start(method, request, shown, stamp);
    EXPECT_LT(WorkCounter::count() - before, kMaxWork);
    return call;
  }

  std::string Await(const TextCallPtr& call) {
    for (int turns = 0; turns < 10'000 && !call->done(); ++turns) BoundedTurn();
    return call->Outcome();
  }

  std::string Txn(const std::string& text) { return Await(Begin(kTxn, text)); }

  SharedLog log_;
  Node node_{log_, 1};
};

TEST_F(TurnWorkTest, ATransactionComparesSortsAndFiltersManyKeysInSlices) {
  Fill();
  const std::string unchanged =
      fmt::format("compare {{ {} target: VERSION result: EQUAL version: 1 }}", kAll);
  const std::string put = "success { request_put { key: 'a' } }";
  EXPECT_TRUE(Has(Txn(unchanged), "succeeded: true"));
  EXPECT_TRUE(Has(Txn(unchanged + put), "succeeded: true"));

  // A key that the compare has passed changes before the compare is over.
  const TextCallPtr read = Begin(kTxn, unchanged);
  BoundedTurn();
  BoundedTurn();
  ASSERT_FALSE(read->done());
  Begin(kPut, "key: 'k00001'");
  EXPECT_EQ(Await(read), "");
  Await(Begin(kDeleteRange, "key: 'k00001'"));
  Await(Begin(kPut, "key: 'k23999'"));
  EXPECT_EQ(Txn(unchanged + put), "");

  for (const char* options :
       {"sort_target: MOD sort_order: DESCEND limit: 1", "min_mod_revision: 197 keys_only: true"}) {
    const std::string range = fmt::format("success {{ request_range {{ {} {} }} }}", kAll, options);
    for (const std::string& txn :
         {range, put + range, put + range + "success { request_put { key: 'b' } }"}) {
      const std::string answer = Txn(txn);
      EXPECT_TRUE(Has(answer, "k23999") && Has(answer, "count: 23999")) << answer;
    }
  }
  const std::string answer = Txn(fmt::format(
      "success {{ request_delete_range {{ {0} }} }} success {{ request_range {{ {0} }} }}", kAll));
  EXPECT_TRUE(Has(answer, "deleted: 23999") && !Has(answer, "count")) << answer;
}

TEST_F(TurnWorkTest, MembersAgreeThatASessionKeepsNoAnswerThatIsReadInSlices) {
  Node follower(log_, 2);
  Fill(9000);
  node_.Ask(kOpenSession, "");
  const SessionStamp stamp{log_.entries.size(), 1, 0};
  const std::string txn = fmt::format(
      "success {{ request_put {{ key: 'a' }} }} "
      "success {{ request_range {{ {} sort_order: DESCEND limit: 1 }} }}",
      kAll);
  EXPECT_TRUE(Has(Await(Begin(kTxn, txn, {}, stamp)), "k08999"));
  follower.Settle();
  EXPECT_EQ(follower.machine.digests(), node_.machine.digests());
  EXPECT_EQ(node_.Ask(kTxn, txn, {}, stamp), "etcdserver: request timed out");
  EXPECT_TRUE(Has(node_.Ask(kRange, "key: 'a'"), "version: 1"));
}

TEST_F(TurnWorkTest, ATenantsManyLeasesAreRevokedInSeveralCommands) {
  Node follower(log_, 2, {.slice_keys = 100});
  const Credentials root = Bearer(node_.Run(kAuthInit, "")->Field("token"));
  const Credentials tenant =
      Bearer(node_.Run(kTenantAdd, "name: 't' prefix: 'k'", root)->Field("token"));
  GrantLeases(12'000, 3600, tenant);
  Fill(2500, 5000, tenant);
  node_.Ask(kPut, "key: 'k-leased' lease: 1", tenant);
  node_.Ask(kPut, "key: 'k-plain'", tenant);
  node_.Ask(kOpenSession, "", root);
  const SessionStamp stamp{log_.entries.size(), 1, 0};

  const std::string removal = "name: 't' purge: true";
  EXPECT_EQ(Await(Begin(kTenantRemove, removal, root, stamp)), "deleted: 2502");
  EXPECT_EQ(node_.Ask(kLeaseLeases, "", root), "");
  EXPECT_EQ(node_.Ask(kTenantList, "", root), "");
  EXPECT_TRUE(node_.Run(kTenantRemove, removal, root, stamp)->status.ok());
  follower.Settle();
  EXPECT_EQ(follower.machine.digests(), node_.machine.digests());
}

TEST_F(TurnWorkTest, ManyLeasesThatAreDueAtOnceExpireOverSeveralTurns) {
  GrantLeases(12'000, 5);
  log_.elapsed += 10s;
  for (int turns = 0; turns < 20; ++turns) BoundedTurn();
  EXPECT_EQ(node_.Ask(kLeaseLeases, ""), "");
}

TEST_F(TurnWorkTest, APutOnALeaseCostsTheSameHoweverManyKeysItHas) {
  const Credentials root = Bearer(node_.Run(kAuthInit, "")->Field("token"));
  node_.Ask(kUserAdd, "name: 'u' options { no_password: true }", root);
  node_.Ask(kRoleAdd, "name: 'r'", root);
  node_.Ask(kRoleGrantPermission, fmt::format("name: 'r' perm {{ permType: WRITE {} }}", kAll),
            root);
  node_.Ask(kUserGrantRole, "user: 'u' role: 'r'", root);
  GrantLeases(1, 3600, root);
  Fill(1000, 1, root);
  const std::uint64_t before = WorkCounter::count();
  EXPECT_EQ(node_.Ask(kPut, "key: 'k' lease: 1", Certificate("u")), "");
  EXPECT_LT(WorkCounter::count() - before, 100);
  node_.Ask(kPut, "key: 'z' lease: 1", root);
  EXPECT_EQ(node_.Ask(kPut, "key: 'k' lease: 1", Certificate("u")),
            "etcdserver: permission denied");
}
}  // namespace
}  // namespace holdfast::fixture
