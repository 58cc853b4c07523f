// What clients of a proxy see when members fail.
#include <fmt/core.h>

#include "core/api/node.pb.h"
#include "core/api/wire_scan.h"
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
class FailoverTest : public ProxyFixture {
 protected:
  // Writes, reads, watches and renews a lease through a proxy, while `fault` strikes its upstream
  // or the leader ten times.
  void ExpectInvisible(const std::function<void(std::size_t)>& fault) {
    ProxyHost& proxy = AddProxy();
    Client client(cluster, proxy);
    const auto watch = client.Watch("n", 0, false, /*require_leader=*/true);
    ASSERT_TRUE(client.Call(Method::kLeaseGrant, "ID: 7 TTL: 3").ok());
    const auto renewals = std::make_shared<SimCall>(cluster.scheduler, Method::kLeaseKeepAlive, "");
    client.Serve(renewals);

    int sent = 0;
    int done = 0;
    Duration slowest{};
    const auto expect_ok = [&](Instant began, const auto& answer) {
      EXPECT_TRUE(answer.ok()) << answer.error().ToString();
      slowest = std::max(slowest, cluster.scheduler.now() - began);
      ++done;
    };
    for (int beat = 0; beat < 6000; ++beat) {
      if (beat % 600 == 100) fault(beat % 1200 == 100 ? UpstreamOf(proxy) : *cluster.leader());
      if (beat % 600 == 400) {
        cluster.network.Heal();
        for (std::size_t i = 0; i < 3; ++i) cluster.host(i).Start();
      }
      if (beat % 100 == 0) renewals->Deliver(Encode(Method::kLeaseKeepAlive, "ID: 7"));
      const auto check = std::bind_front(expect_ok, cluster.scheduler.now());
      client.Put("n", std::to_string(++sent), check);
      client.Get("n", Client::Read::kLinearizable, check);
      Wait(10ms);
    }
    Wait();
    EXPECT_EQ(done, 2 * sent);
    EXPECT_LT(slowest, 1500ms);
    EXPECT_EQ(client.Get("n")->version, sent);
    EXPECT_EQ(std::ssize(watch->lines), 1 + sent);
    EXPECT_FALSE(renewals->done());
    EXPECT_TRUE(client.Call(Method::kLeaseRevoke, "ID: 7").ok());
  }

  std::string HealthProblem(Client& client) {
    holdfastpb::HealthResponse health;
    EXPECT_TRUE(health.ParseFromString(*client.Call(Method::kHealth, "")));
    return health.problem();
  }
};

TEST_F(FailoverTest, DeathsAreInvisible) {
  ExpectInvisible([this](std::size_t victim) { cluster.host(victim).Kill(); });
}

TEST_F(FailoverTest, HangsAreInvisible) {
  ExpectInvisible([this](std::size_t victim) { cluster.host(victim).Pause(3s); });
}

TEST_F(FailoverTest, MembersThatAreCutOffAreInvisible) {
  ExpectInvisible([this](std::size_t victim) {
    cluster.network.Around(victim, [](Path& path) { path.cut = true; });
  });
}

TEST_F(FailoverTest, AProxyThatStallsInAFailoverDoesNotBlameTheCluster) {
  ProxyHost& proxy = AddProxy();
  fleet.wire(proxy, "m0").delay = fleet.wire(proxy, "m1").delay = 20ms;
  fleet.wire(proxy, "m2").delay = 20ms;
  cluster.host(UpstreamOf(proxy)).Kill();
  cluster.scheduler.After(45ms, [&] { proxy.Pause(5s); });
  EXPECT_TRUE(Client(cluster, proxy).Put("k", "v").ok());
}

// The upstream answers at once, and the proxy comes to that answer two seconds later.
TEST_F(FailoverTest, ALateGrantOrRenewalHoldsForItsTtlFromTheAnswer) {
  ProxyHost& upper = AddProxy();
  Client client(cluster, AddProxy({}, {"p0"}));
  ASSERT_TRUE(client.Put("opens the session", "").ok());
  fleet.wire(upper, upper.upstream()).delay = 10ms;
  for (const Method method : {Method::kLeaseGrant, Method::kLeaseKeepAlive}) {
    const bool grant = method == Method::kLeaseGrant;
    if (!grant) ASSERT_TRUE(Direct().Call(Method::kLeaseGrant, "ID: 8 TTL: 4").ok());
    const auto call = std::make_shared<SimCall>(cluster.scheduler, method,
                                                grant ? Encode(method, "ID: 7 TTL: 4") : "");
    std::uint64_t ttl = 0;
    call->on_message = [&](const std::string& answer) { ttl = wire::FindNumber(answer, 3); };
    fleet[1].Serve(call);
    if (!grant) call->Deliver(Encode(method, "ID: 8"));
    Wait(5ms);
    fleet[1].Pause(2s);
    ASSERT_TRUE(cluster.scheduler.RunUntil([&] { return ttl != 0; }, 10s));
    EXPECT_EQ(ttl, 4U);
    Wait(4s);
    EXPECT_TRUE(Direct().Call(Method::kLeaseRevoke, grant ? "ID: 7" : "ID: 8").ok());
  }
}

TEST_F(FailoverTest, OverASlowLinkARenewalStatesOnlyWhatIsLeft) {
  fleet.usual.delay = 200ms;
  ProxyHost& proxy = AddProxy();
  Wait(10s);
  const Result<std::string> answer = Client(cluster, proxy).Call(Method::kLeaseGrant, "TTL: 10");
  EXPECT_EQ(wire::FindNumber(*answer, 3), 9U);
}

TEST_F(FailoverTest, AWatchThatMissedACompactionIsToldAndTheMirrorIsFilledAgain) {
  ProxyHost& proxy = AddProxy();
  Client client(cluster, proxy);
  const auto watch = client.Watch("k*");
  Wait();
  proxy.Pause(2s);
  const std::size_t upstream = UpstreamOf(proxy);
  cluster.host(upstream).Kill();
  ASSERT_TRUE(cluster.Settle());
  ASSERT_TRUE(Direct().Put("k1", "missed").ok());
  ASSERT_TRUE(Direct().Compact(*Direct().Put("k2", "v")).ok());
  Wait(3s);
  EXPECT_EQ(News(watch), (Lines{"created", "compacted 3"}));
  EXPECT_EQ(client.Get("k*")->pairs, "k1=missed k2=v");
}

TEST_F(FailoverTest, WithNoMajorityTheMirrorSaysItsAgeAndAllElseFailsQuickly) {
  Client client(cluster, AddProxy());
  ASSERT_TRUE(client.Put("k", "v").ok());
  const auto patient = client.Watch("k");
  const auto strict = client.Watch("k", 0, false, /*require_leader=*/true);
  Wait();
  EXPECT_EQ(client.Get("k", kSerializable)->staleness, 0s);
  cluster.host(0).Kill();
  cluster.host(1).Kill();
  Wait(5s);
  EXPECT_GT(client.Get("other", kSerializable)->staleness, 4s);  // From the member that is left.
  cluster.host(2).Kill();
  Wait(5s);

  const Instant began = cluster.scheduler.now();
  const Result<Found> stale = client.Get("k", kSerializable);
  EXPECT_EQ(stale->pairs, "k=v");
  EXPECT_GT(stale->staleness, 9s);
  EXPECT_LT(stale->staleness, 12s);
  const Error error = client.Put("k", "w").error();
  EXPECT_TRUE(error == errors::kNoLeader);
  EXPECT_NE(error.detail.find("connection refused"), std::string::npos) << error.detail;
  EXPECT_TRUE(client.Get("k").error() == errors::kNoLeader);
  EXPECT_TRUE(HealthProblem(client).starts_with("RAFT NO LEADER"));
  EXPECT_LT(cluster.scheduler.now() - began, 10ms);
  EXPECT_EQ(News(strict), (Lines{"created", "ended: etcdserver: no leader"}));

  ASSERT_TRUE(cluster.Start());
  ASSERT_TRUE(Direct().Put("k", "x").ok());
  Wait(3s);
  EXPECT_EQ(News(patient), (Lines{"created", "k=x@3"}));
  EXPECT_EQ(client.Get("k", kSerializable)->staleness, 0s);
}

TEST_F(FailoverTest, AWriteThatMayHaveBeenAppliedIsNeverCalledRefused) {
  ProxyHost& proxy = AddProxy();
  Client client(cluster, proxy);
  ASSERT_TRUE(client.Put("k", "1").ok());
  fleet.wire(proxy, proxy.upstream()).delay = 50ms;
  cluster.scheduler.After(30ms, [&] {
    for (const char* member : {"m0", "m1", "m2"}) {
      fleet.wire(proxy, member).stalled_until = cluster.scheduler.now() + 1min;
    }
  });
  EXPECT_TRUE(client.Put("k", "2").error() == errors::kTimedOut);
  EXPECT_EQ(Direct().Get("k")->pairs, "k=2");
}

TEST_F(FailoverTest, AProxyStartedAloneWaitsUnreadyAndRecovers) {
  for (std::size_t i = 0; i < 3; ++i) cluster.host(i).Kill();
  Client client(cluster, AddProxy());
  EXPECT_NE(HealthProblem(client), "");
  EXPECT_TRUE(client.Put("k", "v").error() == errors::kNoLeader);
  Wait(1min);
  ASSERT_TRUE(cluster.Start());
  Wait(4s);
  EXPECT_EQ(HealthProblem(client), "");
  EXPECT_TRUE(client.Put("k", "v").ok());
}

TEST_F(FailoverTest, AProxyFindsItsZoneFromAnyMemberAndReturnsToIt) {
  ProxyOptions options;
  options.zone = "c";
  ProxyHost& proxy = AddProxy(options, {"m0"});
  EXPECT_EQ(proxy.upstream(), "m2");
  cluster.host(2).Kill();
  Wait(1min);
  EXPECT_NE(proxy.upstream(), "m2");
  cluster.host(2).Start();
  Wait(35s);
  EXPECT_EQ(proxy.upstream(), "m2");
}

TEST_F(FailoverTest, AProxyFollowsTheMembersWhenItsOnlyEndpointIsGone) {
  ProxyHost& proxy = AddProxy({}, {"m0"});
  Host& added = cluster.AddHost();
  Wait(6s);
  ASSERT_TRUE(Direct().Call(Method::kMemberAdd, fmt::format("peerURLs: '{}'", added.url())).ok());
  added.Start();
  Wait(3s);
  for (const char* member : {"m0", "m1", "m2"}) {
    fleet.wire(proxy, member).stalled_until = cluster.scheduler.now() + 1min;
  }
  EXPECT_TRUE(Client(cluster, proxy).Put("k", "v").ok());
  EXPECT_EQ(proxy.upstream(), "m3");
}

TEST_F(FailoverTest, ProxiesSpreadOverTheMembersAndDoNotRushOneThatReturns) {
  cluster.host(2).Kill();
  ASSERT_TRUE(cluster.Settle());
  for (int i = 0; i < 60; ++i) fleet.Add({"m0", "m1", "m2"});
  const auto on_third = [&] {
    int count = 0;
    for (std::size_t i = 0; i < fleet.size(); ++i) count += fleet[i].upstream() == "m2";
    return count;
  };
  Wait(2s);
  cluster.host(2).Start();
  Wait(3s);
  EXPECT_LT(on_third(), 10);
  Wait(3min);
  EXPECT_NEAR(on_third(), 20, 5);
}
}  // namespace
}  // namespace holdfast::sim
