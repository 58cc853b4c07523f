#include "proxy/upstream/upstream_selector.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace holdfast::proxy {
namespace {
UpstreamStatus Node(std::uint64_t id, const std::string& zone, Duration round_trip,
                    std::uint64_t feeds = 0) {
  UpstreamStatus server;
  server.node = id;
  server.zone = zone;
  server.round_trip = round_trip;
  server.feeds = feeds;
  return server;
}

TEST(ChoiceTest, HealthComesBeforeZoneBeforeDistanceBeforeLoad) {
  Random random(1);
  std::vector nodes{Node(1, "a", 90ms, 900), Node(2, "b", 40ms, 0), Node(3, "c", 2ms, 500),
                    Node(4, "c", 3ms, 100)};
  EXPECT_EQ(Choose(nodes, "a", random).node, 1U);
  nodes[0].problem = "it has no leader";
  EXPECT_EQ(Choose(nodes, "a", random).node, 4U);
  EXPECT_EQ(Choose(nodes, "", random).node, 4U);
}

TEST(ChoiceTest, AnInvitationOnlyBreaksATie) {
  Random random(1);
  std::vector nodes{Node(0, "", 1ms), Node(1, "", 1ms), Node(2, "", 1ms)};
  nodes[1].inviting = true;
  for (int i = 0; i < 20; ++i) EXPECT_EQ(Choose(nodes, "", random).node, 1U);
  nodes[1].feeds = 1;
  for (int i = 0; i < 20; ++i) EXPECT_NE(Choose(nodes, "", random).node, 1U);
}

TEST(ChoiceTest, ProxiesThatAllSeeTheSameCountsStillSpreadOut) {
  Random random(1);
  const std::vector nodes{Node(0, "", 1ms, 2500), Node(1, "", 1ms, 2510)};
  int second = 0;
  for (int proxy = 0; proxy < 2500; ++proxy) second += Choose(nodes, "", random).node == 1;
  EXPECT_NEAR(second, 1250, 125);
}

TEST(ChoiceTest, AReturningMemberGetsItsShareAndNoMore) {
  Random random(1);
  std::vector nodes{Node(0, "", 1ms, 3750), Node(1, "", 1ms, 3750), Node(2, "", 1ms, 0)};
  for (int round = 0; round < 10; ++round) {
    // At worst, all of them ask before any has moved.
    const std::vector seen = nodes;
    for (const UpstreamStatus& current : seen) {
      for (std::uint64_t proxy = 0; proxy < current.feeds; ++proxy) {
        const UpstreamStatus& best = Choose(seen, "", random);
        if (!WorthMoving(current, best, "", random)) continue;
        --nodes[current.node].feeds;
        ++nodes[best.node].feeds;
      }
    }
    for (const UpstreamStatus& node : nodes)
      EXPECT_NEAR(static_cast<double>(node.feeds), 2500, 250);
  }
}

TEST(ChoiceTest, AProxyGoesHomeButDoesNotChaseNoise) {
  Random random(1);
  EXPECT_TRUE(WorthMoving(Node(1, "b", 1ms), Node(2, "a", 9ms), "a", random));
  EXPECT_TRUE(WorthMoving(Node(1, "b", 80ms), Node(2, "c", 2ms), "a", random));
  EXPECT_FALSE(WorthMoving(Node(1, "b", 9ms, 2), Node(2, "c", 1ms, 1), "a", random));
}
}  // namespace
}  // namespace holdfast::proxy
