#pragma once
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "tests/sim/proxy/client.h"
#include "tests/sim/proxy/fleet.h"

namespace holdfast::sim {
using Lines = std::vector<std::string>;
constexpr auto kSerializable = Client::Read::kSerializable;

// Three members, in zones a, b and c.
class ProxyFixture : public testing::Test {
 protected:
  void SetUp() override {
    for (std::size_t i = 0; i < 3; ++i) cluster.host(i).options.zone = {static_cast<char>('a' + i)};
    ASSERT_TRUE(cluster.Start());
    Wait();  // Until every member knows that it has caught up.
  }
  void TearDown() override {
    EXPECT_EQ(cluster.scheduler.violation(), "");
    if (HasFailure()) std::fputs(cluster.scheduler.RecentTrace().c_str(), stdout);
  }

  void Wait(Duration time = 500ms) { cluster.scheduler.RunFor(time); }
  ProxyHost& AddProxy(const ProxyOptions& options = {}, const Lines& endpoints = {"m0"}) {
    ProxyHost& proxy = fleet.Add(endpoints, options);
    Wait();
    return proxy;
  }
  void AddLearner(const std::string& zone) {
    Host& learner = cluster.AddHost();
    learner.options.zone = zone;
    Wait(6s);
    const std::string request = "isLearner: true peerURLs: '" + learner.url() + "'";
    ASSERT_TRUE(Direct().Call(Method::kMemberAdd, request).ok());
    learner.Start();
    Wait(3s);
  }
  static std::size_t UpstreamOf(const ProxyHost& proxy) {
    return std::stoul(proxy.upstream().substr(1));
  }
  Client Direct(Credentials credentials = {}) {
    return {cluster, cluster.host(cluster.leader().value_or(0)), std::move(credentials)};
  }
  // Reads it until the proxy has it in its mirror.
  void Warm(Client& client, const std::string& key) {
    const double hits = client.Metric("cache_hits_total");
    for (int i = 0; i < 10 && client.Metric("cache_hits_total") == hits; ++i) {
      ASSERT_TRUE(client.Get(key).ok());
      Wait(20ms);
    }
    ASSERT_GT(client.Metric("cache_hits_total"), hits);
  }
  // What it has been told since last time.
  Lines News(const std::shared_ptr<WatchLog>& watch) {
    Wait();
    return std::exchange(watch->lines, {});
  }

  Cluster cluster{1, 3};
  Fleet fleet{cluster};
};
}  // namespace holdfast::sim
