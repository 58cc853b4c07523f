// Identities, tenants and revokes through a proxy, and what a feed will carry.
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
const std::string kDenied =
    "cancelled: rpc error: code = PermissionDenied desc = etcdserver: permission denied";

class AccessTest : public ProxyFixture {
 protected:
  void SetUp() override {
    for (std::size_t i = 0; i < 3; ++i) cluster.host(i).frontend.bcrypt_cost = 4;
    ProxyFixture::SetUp();
  }
  void EnableAuth() { root = TokenIn(*Direct().Call(Method::kAuthInit, "")); }
  Credentials AddTenant(const std::string& name, const std::string& settings = "") {
    return TokenIn(*Direct(root).Call(Method::kTenantAdd, "name: '" + name + "' prefix: '" + name +
                                                              "/' settings {" + settings + "}"));
  }
  void Admin(Method method, const std::string& request) {
    const Result<std::string> answer = Direct(root).Call(method, request);
    ASSERT_TRUE(answer.ok()) << answer.error().ToString();
  }

  Credentials root;
};

TEST_F(AccessTest, OneUsersCachedKeyIsNotServedToAnother) {
  EnableAuth();
  ProxyHost& proxy = AddProxy();
  Client a(cluster, proxy, AddTenant("a"));
  Client b(cluster, proxy, AddTenant("b"));
  ASSERT_TRUE(a.Put("a/k", "v").ok());
  Warm(a, "a/k");
  const auto shared = a.Watch("a/*");
  for (const auto read : {kSerializable, Client::Read::kLinearizable, kSerializable}) {
    EXPECT_TRUE(b.Get("a/k", read).error() == errors::kPermissionDenied);
    EXPECT_TRUE(Client(cluster, proxy).Get("a/k", read).error() == errors::kUserEmpty);
  }
  EXPECT_EQ(News(b.Watch("a/*")), Lines{kDenied});
}

TEST_F(AccessTest, TurningAuthOnEndsWhatWasOpenToAll) {
  Client client(cluster, AddProxy());
  const auto watch = client.Watch("k");
  Warm(client, "k");
  EnableAuth();
  ASSERT_TRUE(Direct(root).Put("k", "v").ok());
  const Lines lines = News(watch);
  ASSERT_EQ(lines.size(), 2U);
  EXPECT_TRUE(lines[1].starts_with("cancelled"));
  EXPECT_TRUE(client.Get("k", kSerializable).error() == errors::kUserEmpty);
  EXPECT_EQ(client.Metric("cache_bytes"), 0);
}

TEST_F(AccessTest, ARevokeEndsOneUsersWatchInOrderEvenThroughASlowTier) {
  EnableAuth();
  fleet.usual.window = 1;
  fleet.usual.delay = 10ms;
  AddProxy();
  ProxyHost& proxy = AddProxy({}, {"p0"});
  const auto owner = Client(cluster, proxy, AddTenant("a")).Watch("a/*");
  const auto guest = Client(cluster, proxy, AddTenant("b", "grant_read: 'a/'")).Watch("a/*");
  Wait(2s);
  ASSERT_TRUE(Direct(root).Put("a/k", "1").ok());
  ASSERT_TRUE(Direct(root).Put("a/k", "2").ok());
  Admin(Method::kTenantSet, "name: 'b' settings { revoke_read: 'a/' }");
  ASSERT_TRUE(Direct(root).Put("a/k", "3").ok());
  Admin(Method::kTenantSet, "name: 'b' settings { grant_read: 'a/' }");
  EXPECT_EQ(News(guest), (Lines{"created", "a/k=1@2", "a/k=2@3", kDenied}));
  EXPECT_EQ(News(owner), (Lines{"created", "a/k=1@2", "a/k=2@3", "a/k=3@4"}));
}

TEST_F(AccessTest, JailedTenantsHaveTheirOwnKeysCompactionsAndWatchQuotas) {
  EnableAuth();
  ProxyHost& proxy = AddProxy();
  Client a(cluster, proxy, AddTenant("a", "jail: true max_watches: 1"));
  Client b(cluster, proxy, AddTenant("b", "jail: true"));
  const auto watch = a.Watch("*");
  Wait();
  ASSERT_TRUE(b.Put("k", "b").ok());
  ASSERT_TRUE(a.Put("k", "a1").ok());
  ASSERT_TRUE(a.Compact(*a.Put("k", "a2")).ok());
  Warm(a, "*");
  Warm(b, "*");
  EXPECT_EQ(a.Get("*")->pairs, "k=a2");
  EXPECT_EQ(b.Get("*")->pairs, "k=b");
  EXPECT_EQ(News(watch), (Lines{"created", "k=a1@3", "k=a2@4"}));
  EXPECT_NE(News(a.Watch("k")).at(0).find("ResourceExhausted"), std::string::npos);
  EXPECT_EQ(News(b.Watch("*", 2)), (Lines{"created", "k=b@2"}));
  watch->call->Cancel();
  EXPECT_EQ(News(a.Watch("*", 3)), (Lines{"created", "compacted 4"}));
}

TEST_F(AccessTest, ReadsFromTheMirrorCountAgainstATenantsRate) {
  EnableAuth();
  ProxyHost& proxy = AddProxy();
  Client limited(cluster, proxy, AddTenant("a", "rate: 20"));
  Warm(limited, "a/k");
  Wait(2s);
  int served = 0;
  for (int i = 0; i < 100; ++i) served += limited.Get("a/k", kSerializable).ok() ? 1 : 0;
  EXPECT_NEAR(served, 20, 1);
  EXPECT_TRUE(limited.Get("a/k", kSerializable).error() == errors::kTooManyRequests);
  EXPECT_TRUE(Client(cluster, proxy, root).Get("a/k", kSerializable).ok());
}

TEST_F(AccessTest, FetchingPagesIsNoWayRoundATenantsRate) {
  EnableAuth();
  Client limited = Direct(AddTenant("a", "rate: 20"));
  int served = 0;
  for (int i = 0; i < 100; ++i) {
    served += limited.Call(Method::kFetch, "range { begin: 'a/' end: 'a0' }").ok() ? 1 : 0;
  }
  EXPECT_NEAR(served, 20, 1);
}

TEST_F(AccessTest, APurgeReachesOpenWatchesAndLeavesNoHistoryInTheProxy) {
  EnableAuth();
  Client client(cluster, AddProxy(), root);
  ASSERT_TRUE(Direct(AddTenant("a")).Put("a/k", "v").ok());
  const auto through_proxy = client.Watch("a/*");
  const auto direct = Direct(root).Watch("a/*");
  Wait();
  Admin(Method::kTenantRemove, "name: 'a' purge: true");
  EXPECT_EQ(News(through_proxy), (Lines{"created", "a/k=@3"}));
  EXPECT_EQ(News(direct), (Lines{"created", "a/k=@3"}));
  EXPECT_EQ(News(client.Watch("a/*", 3)), (Lines{"created", "compacted 4"}));
}

TEST_F(AccessTest, OneTenantCannotTakeTheRoomForWatchesFromAnother) {
  EnableAuth();
  ProxyHost& proxy = AddProxy();
  Client greedy(cluster, proxy, AddTenant("a"));
  std::vector<std::shared_ptr<WatchLog>> watches;
  for (char c = 'a'; c <= 'z'; ++c) watches.push_back(greedy.Watch("a/" + std::string(700'000, c)));
  EXPECT_NE(News(watches.back()).at(0).find("ResourceExhausted"), std::string::npos);
  EXPECT_EQ(News(Client(cluster, proxy, AddTenant("b")).Watch("b/" + std::string(700'000, 'k'))),
            Lines{"created"});
}

TEST_F(AccessTest, ATenantThatCompactsPastASlowFeedLosesOnlyItsOwnWatch) {
  EnableAuth();
  fleet.usual.window = 1;
  ProxyHost& proxy = AddProxy();
  const Credentials tenant = AddTenant("a");
  const auto own = Client(cluster, proxy, tenant).Watch("a/*");
  const auto other = Client(cluster, proxy, AddTenant("b")).Watch("b/*");
  Wait();
  fleet.wire(proxy, proxy.upstream()).stalled_until = cluster.scheduler.now() + 200ms;
  for (const char* key : {"a/1", "a/2", "a/3", "b/1"}) ASSERT_TRUE(Direct(root).Put(key, "v").ok());
  ASSERT_TRUE(Direct(tenant).Compact(5).ok());
  EXPECT_EQ(News(other), (Lines{"created", "b/1=v@5"}));
  EXPECT_TRUE(News(own).back().starts_with("ended"));
  EXPECT_EQ(Client(cluster, proxy).Metric("upstreams_total"), 1);
}

TEST_F(AccessTest, AMemberThatWasCutOffBeforeAGrantDoesNotGetTheLastWord) {
  EnableAuth();
  const Credentials tenant = AddTenant("b");
  const std::size_t follower = (*cluster.leader() + 1) % 3;
  ProxyOptions options;
  options.zone = cluster.host(follower).options.zone;
  Client client(cluster, AddProxy(options), tenant);
  cluster.network.Around(follower, [](Path& path) { path.cut = true; });
  Admin(Method::kTenantSet, "name: 'b' settings { grant_read: 'a/' }");
  const Result<Found> found = client.Get("a/k");
  EXPECT_TRUE(found.ok()) << found.error().ToString();
}

TEST_F(AccessTest, APasswordWorksUntilItIsChanged) {
  EnableAuth();
  AddTenant("a", "password: 'old'");
  Credentials basic;
  basic.user = "a";
  basic.password = "old";
  Client client(cluster, AddProxy(), basic);
  Warm(client, "a/k");
  Admin(Method::kTenantSet, "name: 'a' settings { password: 'new' }");
  EXPECT_FALSE(client.Get("a/k").ok());
}

TEST_F(AccessTest, ALoginThatRunsOutReadsNothingMoreButKeepsItsWatch) {
  EnableAuth();
  AddTenant("a", "password: 'p'");
  Client client(cluster, AddProxy(),
                TokenIn(*Direct().Call(Method::kAuthenticate, "name: 'a' password: 'p'")));
  const auto watch = client.Watch("a/k");
  Warm(client, "a/k");
  Wait(345s);
  EXPECT_TRUE(client.Get("a/k", kSerializable).error() == errors::kInvalidToken);
  ASSERT_TRUE(Direct(root).Put("a/k", "v").ok());
  EXPECT_EQ(News(watch), (Lines{"created", "a/k=v@2"}));
}

TEST_F(AccessTest, ReadsFromTheCacheExtendALoginEverywhereUntilItIsRevoked) {
  EnableAuth();
  AddTenant("a", "password: 'p'");
  const Credentials login =
      TokenIn(*Direct().Call(Method::kAuthenticate, "name: 'a' password: 'p'"));
  Client client(cluster, AddProxy(), login);
  const auto watch = client.Watch("a/k");
  Warm(client, "a/k");
  const auto misses = client.Metric("cache_misses_total");
  for (int use = 0; use < 4; ++use) {
    Wait(25s);
    ASSERT_TRUE(client.Get("a/k", kSerializable).ok());
  }
  EXPECT_EQ(client.Metric("cache_misses_total"), misses);
  Wait(299s);
  EXPECT_TRUE(Direct(login).Get("a/k").ok());
  EXPECT_TRUE(client.Get("a/k").ok());
  EXPECT_EQ(News(watch), Lines{"created"});
  Admin(Method::kTenantSet, "name: 'a' settings { password: 'new' }");
  EXPECT_TRUE(client.Get("a/k").error() == errors::kInvalidToken);
}

TEST_F(AccessTest, AProxySpeaksForACertificateOnlyWithAGrantAndLendsNobodyItsOwnRights) {
  EnableAuth();
  AddTenant("a");
  Credentials certificate;
  certificate.certificate_name = "a";
  ProxyOptions options;
  options.token = root.token;
  options.cache_prefixes = {""};
  Client behind_root(cluster, AddProxy(options));
  EXPECT_EQ(behind_root.Metric("cache_ranges"), 1);
  EXPECT_TRUE(behind_root.Get("a/k", kSerializable).error() == errors::kUserEmpty);
  EXPECT_TRUE(behind_root.Put("a/k", "v").error() == errors::kUserEmpty);

  Client client(cluster, AddProxy(), certificate);
  EXPECT_FALSE(client.Get("a/k").ok());
  Admin(Method::kProxyGrant, "proxy: 'p1' user: 'a'");
  ASSERT_TRUE(client.Put("a/k", "v").ok());
  const auto watch = client.Watch("a/k");
  Warm(client, "a/k");
  Admin(Method::kProxyRevoke, "proxy: 'p1' user: 'a'");
  EXPECT_FALSE(client.Get("a/k").ok());
  EXPECT_TRUE(News(watch).back().starts_with("cancelled"));
}

TEST_F(AccessTest, AFeedCarriesNothingThatItsCallersMayNotRead) {
  EnableAuth();
  const Credentials tenant = AddTenant("a");
  std::string received;
  const auto feed = std::make_shared<SimCall>(cluster.scheduler, Method::kFeed, "");
  feed->on_message = [&](const std::string& message) { received += message; };
  cluster.host(0).Serve(feed);
  const auto send = [&](const std::string& text) {
    feed->Deliver(Encode(Method::kFeed, text));
    Wait();
  };
  ASSERT_TRUE(Direct(root).Put("b/k", "<secret>").ok());
  send("hello { protocol: 1 revision: 1 } callers { id: 1 chain { token: '" + tenant.token +
       "' } } callers { id: 2 chain { certificate_name: 'root' } } identify: [1, 2] "
       "subscribe { id: 1 caller: 1 range { begin: 'a/' end: 'a0' } } "
       "subscribe { id: 2 caller: 1 range { begin: 'a/' } }");
  send(
      "subscribe { id: 3 caller: 2 range { begin: 'b/' end: 'b0' } } subscribe { id: 4 range {} } "
      "requests { id: 1 caller: 2 method: '/etcdserverpb.KV/Range' body: '\\n\\003b/k' }");
  ASSERT_TRUE(Direct(root).Put("b/k", "<secret>").ok());
  ASSERT_TRUE(Direct(root).Put("a/k", "<own>").ok());
  Wait();
  EXPECT_NE(received.find("<own>"), std::string::npos);
  EXPECT_EQ(received.find("<secret>"), std::string::npos);
  EXPECT_FALSE(feed->done());

  for (const char* fetch : {"range { begin: 'a/' }", "range { begin: 'b/' } from: 1 until: 9"}) {
    EXPECT_TRUE(Direct(tenant).Call(Method::kFetch, fetch).error() == errors::kPermissionDenied);
    EXPECT_TRUE(Direct().Call(Method::kFetch, fetch).error() == errors::kUserEmpty);
  }
  EXPECT_FALSE(
      Direct(root)
          .Call(Method::kRelay, "chain {} method: '/etcdserverpb.KV/Range' body: '\\n\\003b/k'")
          .ok());
}

TEST_F(AccessTest, AFeedThatBreaksTheProtocolIsEnded) {
  const std::string hello = Encode(Method::kFeed, "hello { protocol: 1 }");
  for (const Lines& messages : std::vector<Lines>{
           {"\xff"},
           {Encode(Method::kFeed, "ping: true")},
           {Encode(Method::kFeed, "hello { protocol: 1 cluster_id: 1 }")},
           {Encode(Method::kFeed, "hello { protocol: 1 revision: 999 }")},
           {hello, hello},
           {hello, Encode(Method::kFeed, "requests { id: 1 caller: 9 }")},
           {hello, Encode(Method::kFeed, "callers { id: 1 }")},
           {hello, Encode(Method::kFeed, "subscribe { id: 1 range { begin: 'b' end: 'a' } }")}}) {
    const auto feed = std::make_shared<SimCall>(cluster.scheduler, Method::kFeed, "");
    cluster.host(0).Serve(feed);
    for (const std::string& message : messages) {
      EXPECT_FALSE(feed->done());
      feed->Deliver(message);
      Wait();
    }
    EXPECT_TRUE(feed->done());
  }
  EXPECT_TRUE(Direct().Put("k", "v").ok());
}
}  // namespace
}  // namespace holdfast::sim
