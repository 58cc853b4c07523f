// Tables of tenants, tokens, leases and sessions that are too large for one turn.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/node.pb.h"
#include "core/api/tenant.pb.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;

class LargeTablesTest : public testing::Test {
 protected:
  static constexpr int kTenants = 2500;
  static constexpr int kLeases = 10'000;

  // Every tenant uses the whole of its one quota, and lease 1 has a key for each lease.
  LargeTablesTest() {
    for (int i = 0; i < kTenants; ++i) {
      node_.Start(kTenantAdd,
                  fmt::format("name: 't{0}' prefix: 't{0}/' settings {{ max_keys: 1 }}", i));
      node_.Run(kPut, fmt::format("key: 't{}/k'", i));
    }
    for (int i = 1; i <= kLeases; ++i) {
      node_.Start(kLeaseGrant, fmt::format("ID: {} TTL: 60", i));
      node_.Run(kPut, fmt::format("key: 'k{}' lease: 1", i));
    }
  }

  TextCallPtr StartLong(Method method, const std::string& request = "") {
    TextCallPtr call = node_.Start(method, request);
    if (InfoOf(method).permission != Permission::kAnybody) node_.Turn();
    EXPECT_FALSE(call->done()) << "it took one turn: " << call->Outcome().substr(0, 100);
    return call;
  }

  template <typename Response>
  Response Finish(const TextCallPtr& call) {
    node_.Settle();
    Response response;
    EXPECT_TRUE(call->sent.size() == 1 && response.ParseFromString(call->sent[0]));
    return response;
  }

  SharedLog log_;
  Node node_{log_, 1};
};

TEST_F(LargeTablesTest, ListsTakeSeveralTurnsAndHaveEachLastingRowOnce) {
  const TextCallPtr listing = StartLong(kTenantList);
  node_.Start(kTenantRemove, "name: 't999'");
  const auto tenants = Finish<holdfastpb::TenantListResponse>(listing);
  std::set<std::string> names;
  for (const holdfastpb::Tenant& tenant : tenants.tenants()) {
    EXPECT_TRUE(names.insert(tenant.name()).second && tenant.tokens_size() == 1) << tenant.name();
  }
  EXPECT_EQ(names.size(), kTenants - 1);

  EXPECT_EQ(Finish<etcdserverpb::AuthUserListResponse>(node_.Start(kUserList, "")).users_size(),
            kTenants - 1);
  EXPECT_EQ(Finish<holdfastpb::TokenListResponse>(node_.Start(kTokenList, "")).tokens_size(),
            kTenants - 1);
  EXPECT_EQ(Finish<etcdserverpb::LeaseLeasesResponse>(StartLong(kLeaseLeases)).leases_size(),
            kLeases);
  const auto lease = Finish<etcdserverpb::LeaseTimeToLiveResponse>(
      StartLong(kLeaseTimeToLive, "ID: 1 keys: true"));
  EXPECT_EQ(lease.ttl(), 60);
  EXPECT_EQ(lease.keys_size(), kLeases);

  const auto view = Finish<holdfastpb::DescribeResponse>(StartLong(kDescribe));
  EXPECT_TRUE(Has(view.ShortDebugString(), fmt::format("(and {} more like it)", kTenants - 11)));
  const auto metrics = Finish<holdfastpb::MetricsResponse>(StartLong(kMetrics));
  const std::string samples = metrics.ShortDebugString();
  EXPECT_TRUE(Has(samples.substr(samples.find("near_quota")), std::to_string(kTenants - 1)));
}

TEST_F(LargeTablesTest, ALeaseThatEndsWhileItsKeysAreListedIsReportedAsGone) {
  for (int i = 0; i < 3 * kLeases; ++i) node_.Run(kPut, fmt::format("key: 'm{}' lease: 1", i));
  const TextCallPtr call = StartLong(kLeaseTimeToLive, "ID: 1 keys: true");
  node_.machine.store().leases.Remove(LeaseId{1});
  node_.Settle();
  EXPECT_EQ(call->Outcome(), "ID: 1 TTL: -1");
}

TEST_F(LargeTablesTest, AListEndsWhenItsCallerLosesTheRightToIt) {
  const TextCallPtr call = StartLong(kTenantList);
  node_.Ask(kAuthInit, "");
  EXPECT_EQ(call->Outcome(), errors::kUserEmpty.message);
}

TEST_F(LargeTablesTest, ASnapshotAndAScrubSeeTheTablesAsTheyWereWhileTheyChange) {
  for (int i = 0; i < 500; ++i) node_.Ask(kOpenSession, "");
  const std::uint64_t last_session = Raw(node_.member_status.applied);
  const auto digests = node_.machine.digests();
  std::uint64_t sum = 0;
  const StateScan::Visit add = [&](Table, std::string_view, std::uint64_t hash) { sum += hash; };
  for (const auto calm = node_.machine.Scan(); calm->Next(1 << 20, add);) continue;
  const std::uint64_t calm_sum = std::exchange(sum, 0);

  const auto reader = node_.machine.Pin();
  const auto scan = node_.machine.Scan();
  KvStateMachine copy;
  const auto loader = copy.Load();
  std::uint64_t step = 0;
  for (bool more = true; more; ++step) {
    node_.Ask(kLeaseRevoke, fmt::format("ID: {}", kLeases - step));
    node_.Ask(kLeaseGrant, "TTL: 5");
    node_.Ask(kTenantRemove, fmt::format("name: 't{}'", step));
    node_.Ask(kPut, fmt::format("key: 'new' lease: {}", 9000 - step), {},
              {last_session - step, 1, 1});
    std::string chunk;
    more = reader->Next(16 << 10, chunk);
    ASSERT_TRUE(loader->Add(chunk).ok());
    more |= scan->Next(16 << 10, add);
  }
  ASSERT_TRUE(loader->Finish().ok());
  loader->Install();
  EXPECT_GT(step, 100);
  EXPECT_EQ(copy.digests(), digests);
  EXPECT_EQ(sum, calm_sum);
}
}  // namespace
}  // namespace holdfast::fixture
