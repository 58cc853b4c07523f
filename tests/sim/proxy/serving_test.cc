// The mirror, shared watches and tiers, while all is well.
#include "core/api/node.pb.h"
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
using ServingTest = ProxyFixture;

TEST_F(ServingTest, AValueThatIsReadOftenCrossesOnceAndIsNeverStale) {
  ProxyHost& proxy = AddProxy();
  Client client(cluster, proxy);
  const std::string value(4096, 'v');
  ASSERT_TRUE(Direct().Put("k", value).ok());
  Warm(client, "k");
  const Wire& wire = fleet.wire(proxy, proxy.upstream());
  const std::size_t before = wire.bytes_down;
  for (int i = 0; i < 100; ++i) ASSERT_EQ(client.Get("k")->pairs, "k=" + value);
  EXPECT_LT(wire.bytes_down - before, 100 * 20U);

  fleet.wire(proxy, proxy.upstream()).delay = 20ms;
  ASSERT_TRUE(Direct().Put("k", "new").ok());
  EXPECT_EQ(client.Get("k", kSerializable)->pairs, "k=" + value);
  EXPECT_EQ(client.Get("k")->pairs, "k=new");
}

TEST_F(ServingTest, ReadsThatArriveTogetherShareABarrier) {
  Client client(cluster, AddProxy());
  Warm(client, "k");
  const double before = client.Metric("barriers_total");
  int answered = 0;
  for (int i = 0; i < 500; ++i) {
    client.Get("k", Client::Read::kLinearizable,
               [&](const auto& found) { answered += found.ok(); });
  }
  Wait();
  EXPECT_EQ(answered, 500);
  EXPECT_EQ(client.Metric("barriers_total"), before + 1);
}

TEST_F(ServingTest, TheMirrorAnswersEveryKindOfRangeAsAMemberDoes) {
  ProxyOptions options;
  options.cache_prefixes = {"k"};
  for (const char* key : {"k3", "k1", "k2", "k1", "k4"}) ASSERT_TRUE(Direct().Put(key, key).ok());
  Client client(cluster, AddProxy(options));
  ASSERT_TRUE(Direct().Call(Method::kDeleteRange, "key: 'k4'").ok());
  const Lines variants{"",
                       "limit: 2",
                       "count_only: true",
                       "keys_only: true",
                       "sort_target: MOD sort_order: DESCEND limit: 1",
                       "min_create_revision: 3"};
  for (const std::string& variant : variants) {
    const std::string request = "key: 'k1' range_end: 'k9' " + variant;
    Client member(cluster, cluster.host(UpstreamOf(fleet[0])));
    EXPECT_EQ(*client.Call(Method::kRange, request), *member.Call(Method::kRange, request));
  }
  EXPECT_EQ(client.Metric("cache_hits_total"), variants.size());
}

TEST_F(ServingTest, ARangeOfManyPagesIsFilledRightWhileItChanges) {
  const std::string big(200'000, 'v');
  for (char c = 'a'; c <= 'p'; ++c) ASSERT_TRUE(Direct().Put({'k', c}, big).ok());
  fleet.usual.delay = 5ms;
  ProxyOptions options;
  options.cache_prefixes = {"k"};
  Client client(cluster, fleet.Add({"m0"}, options));
  for (int i = 0; i < 60; ++i) {
    const std::string key{'k', static_cast<char>('p' - i % 16)};
    if (i % 3 == 0) ASSERT_TRUE(Direct().Call(Method::kDeleteRange, "key: '" + key + "'").ok());
    if (i % 7 == 0) ASSERT_TRUE(Direct().Put(key, "small").ok());
    Wait(2ms);
  }
  Wait();
  EXPECT_EQ(client.Get("k*")->pairs, Direct().Get("k*")->pairs);
  EXPECT_EQ(client.Metric("cache_hits_total"), 1);
}

TEST_F(ServingTest, TheMirrorKeepsToItsBudgetAndSparesTheNamedPrefix) {
  ProxyOptions options;
  options.cache_bytes = 40'000;
  options.cache_prefixes = {"named/"};
  ASSERT_TRUE(Direct().Put("named/k", "v").ok());
  Client client(cluster, AddProxy(options));
  for (char c = 'a'; c <= 'j'; ++c) {
    ASSERT_TRUE(Direct().Put({c}, std::string(10'000, c)).ok());
    Warm(client, {c});
    EXPECT_LE(client.Metric("cache_bytes"), 40'000);
  }
  EXPECT_GE(client.Metric("cache_evictions_total"), 7);
  EXPECT_EQ(client.Metric("subscriptions"), client.Metric("cache_ranges"));
  const double misses = client.Metric("cache_misses_total");
  EXPECT_EQ(client.Get("named/k")->pairs, "named/k=v");
  EXPECT_EQ(client.Metric("cache_misses_total"), misses);

  Wait(11min);
  EXPECT_EQ(client.Metric("cache_ranges"), 1);
}

TEST_F(ServingTest, ALargeAnswerDoesNotTravelOnTheFeed) {
  Client client(cluster, AddProxy());
  const std::string big(1'000'000, 'v');
  ASSERT_TRUE(client.Put("k", big).ok());
  EXPECT_EQ(client.Get("k")->pairs, "k=" + big);
  EXPECT_LT(client.Metric("feed_received_bytes_total"), 1000);
  EXPECT_TRUE(client.Put("k", big + big).error() == errors::kRequestTooLarge);
  EXPECT_EQ(client.Metric("upstreams_total"), 1);
}

TEST_F(ServingTest, ManyWatchersAreOneSubscriptionAndAStalledOneCatchesUpLater) {
  Client client(cluster, AddProxy());
  std::vector<std::shared_ptr<WatchLog>> watches;
  for (int i = 0; i < 10; ++i) watches.push_back(client.Watch("k*"));
  Wait();
  EXPECT_EQ(client.Metric("subscriptions"), 1);
  watches[0]->reading = false;
  // More than the proxy remembers, so the stalled one has to be served from upstream.
  const std::string big(500'000, 'v');
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(Direct().Put("k", big).ok());
  Wait();
  EXPECT_LT(client.Metric("feed_received_bytes_total"), 21 * 500'000);
  EXPECT_EQ(watches[0]->lines.size(), 1U);
  EXPECT_EQ(watches[9]->lines.size(), 21U);
  watches[0]->reading = true;
  watches[0]->call->NotifyRoom();
  Wait();
  EXPECT_TRUE(watches[0]->lines == watches[9]->lines);

  for (const auto& watch : watches) watch->call->Cancel();
  Wait();
  EXPECT_EQ(client.Metric("subscriptions"), 0);
}

TEST_F(ServingTest, HistoryIsFetchedAndOnlyTheClusterCallsItCompacted) {
  for (const char* value : {"1", "2", "3"}) ASSERT_TRUE(Direct().Put("k", value).ok());
  Client client(cluster, AddProxy());
  const auto watch = client.Watch("k", 2, /*previous=*/true);
  ASSERT_TRUE(Direct().Put("k", "4").ok());
  EXPECT_EQ(News(watch), (Lines{"created", "k=1@2", "k=2@3 was 1", "k=3@4 was 2", "k=4@5 was 3"}));
  ASSERT_TRUE(Direct().Put("k", "5").ok());
  ASSERT_TRUE(Direct().Compact(6).ok());
  EXPECT_EQ(News(client.Watch("k", 5, true)), (Lines{"created", "compacted 6"}));
  EXPECT_EQ(News(client.Watch("k", 6, true)), (Lines{"created", "k=5@6"}));
}

TEST_F(ServingTest, ProgressReachesTheClustersRevisionOnAQuietPrefix) {
  const auto watch = Client(cluster, AddProxy()).Watch("quiet/*");
  Wait();
  const std::int64_t revision = *Direct().Put("elsewhere", "v");
  watch->AskProgress();
  EXPECT_EQ(News(watch), (Lines{"created", "progress " + std::to_string(revision)}));
}

TEST_F(ServingTest, ProxiesBelowAProxyShareItsSubscriptionAndStayBelowIt) {
  Client upper(cluster, AddProxy());
  Client left(cluster, AddProxy({}, {"p0"}));
  Client right(cluster, AddProxy({}, {"p0"}));
  const auto one = left.Watch("k*");
  const auto other = right.Watch("k*");
  Wait();
  ASSERT_TRUE(left.Put("k", "v").ok());
  EXPECT_EQ(right.Get("k")->pairs, "k=v");
  EXPECT_EQ(News(one), (Lines{"created", "k=v@2"}));
  EXPECT_EQ(News(other), (Lines{"created", "k=v@2"}));
  Wait(2min);
  EXPECT_EQ(upper.Metric("subscriptions"), 1);
  EXPECT_EQ(upper.Metric("feeds"), 2);
}

TEST_F(ServingTest, AStalledProxyShowsItsLagAndHoldsNothingUp) {
  fleet.usual.window = 1000;
  ProxyOptions options;
  options.zone = "b";
  ProxyHost& proxy = AddProxy(options, {"m1"});
  const auto watch = Client(cluster, proxy).Watch("k");
  Wait();
  proxy.Pause(10s);
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(Direct().Put("k", std::string(500, 'v')).ok());
  holdfastpb::DescribeResponse status;
  ASSERT_TRUE(
      status.ParseFromString(*Client(cluster, cluster.host(1)).Call(Method::kDescribe, "")));
  ASSERT_EQ(status.proxies_size(), 1);
  EXPECT_EQ(status.proxies(0).name(), "p0");
  EXPECT_EQ(status.proxies(0).zone(), "b");
  EXPECT_FALSE(status.proxies(0).version().empty());
  EXPECT_GT(status.proxies(0).lag(), 40);
  Wait(11s);
  EXPECT_EQ(watch->lines.size(), 51U);
}
}  // namespace
}  // namespace holdfast::sim
