// A change crosses into a zone once, for the member there, and not again for each proxy.
#include <fmt/core.h>

#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
// Zones a, b and c have a voter each, and d has a learner. Every proxy is told only of m0. The
// parameter says whether proxies are told their zone, or have only their round trips to go by.
class ZonesTest : public ProxyFixture, public testing::WithParamInterface<bool> {
 protected:
  static constexpr std::size_t kZones = 4;
  static constexpr std::size_t kProxies = 40;

  void SetUp() override {
    ProxyFixture::SetUp();
    AddLearner("d");
  }

  void StartProxies() {
    for (std::size_t i = 0; i < kProxies; ++i) {
      ProxyOptions options;
      if (GetParam()) options.zone = cluster.host(i % kZones).options.zone;
      ProxyHost& proxy = fleet.Add({"m0"}, options);
      // With zones, it must work even where round trips do not tell them apart.
      for (std::size_t member = 0; member < kZones; ++member) {
        if (member != i % kZones && !GetParam()) WireOf(i, member).delay = 10ms;
      }
      watches_.push_back(Client(cluster, proxy).Watch("k"));
    }
    Wait(1s);
  }

  // Makes a write that every proxy watches. Returns how many got it from another zone.
  int Crossings() {
    constexpr std::size_t kValueBytes = 20'000;
    Wait();
    for (std::size_t i = 0; i < kProxies; ++i) {
      watches_[i]->lines.clear();
      for (std::size_t member = 0; member < kZones; ++member) WireOf(i, member).bytes_down = 0;
    }
    EXPECT_TRUE(Direct().Put("k", std::string(kValueBytes, 'v')).ok());
    Wait();
    int crossings = 0;
    for (std::size_t i = 0; i < kProxies; ++i) {
      EXPECT_EQ(watches_[i]->lines.size(), 1U);
      for (std::size_t member = 0; member < kZones; ++member)
        crossings += member != i % kZones && WireOf(i, member).bytes_down >= kValueBytes ? 1 : 0;
    }
    return crossings;
  }

 private:
  Wire& WireOf(std::size_t proxy, std::size_t member) {
    return fleet.wire(fleet[proxy], fmt::format("m{}", member));
  }

  std::vector<std::shared_ptr<WatchLog>> watches_;
};

TEST_P(ZonesTest, ProxiesUseTheMemberInTheirZoneForEverything) {
  StartProxies();
  EXPECT_EQ(Crossings(), 0);
  Wait(1min);
  EXPECT_EQ(Crossings(), 0);

  Client beside_learner(cluster, fleet[3]);
  ASSERT_TRUE(beside_learner.Call(Method::kLeaseGrant, "ID: 7 TTL: 60").ok());
  ASSERT_TRUE(beside_learner.Put("a", "1").ok());
  ASSERT_TRUE(Direct().Put("b", "2").ok());
  EXPECT_EQ(beside_learner.Get("b")->pairs, "b=2");
  EXPECT_EQ(fleet[3].upstream(), "m3");
}

TEST_P(ZonesTest, TheyComeBackSoonAfterItRestarts) {
  StartProxies();
  for (std::size_t member = 0; member < kZones; ++member) {
    cluster.host(member).Kill();
    Wait(member % 2 == 0 ? 2s : 70s);
    EXPECT_GE(Crossings(), kProxies / kZones);
    cluster.host(member).Start();
    Wait(6s);
    EXPECT_EQ(Crossings(), 0) << "m" << member;
  }
}

TEST_P(ZonesTest, EvenThoseThatStartedWhileItWasDown) {
  cluster.host(3).Kill();
  StartProxies();
  Wait(90s);
  EXPECT_EQ(Crossings(), kProxies / kZones);
  cluster.host(3).Start();
  Wait(6s);
  EXPECT_EQ(Crossings(), 0);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutZones, ZonesTest, testing::Bool());
}  // namespace
}  // namespace holdfast::sim
