#include "core/cluster/duplicate_cluster.h"

#include <gtest/gtest.h>

namespace holdfast {
namespace {
// Each letter is a peer URL. The sender is the last member.
peer::Claim ClaimOf(std::uint64_t id, const std::string& founders, const std::string& members) {
  peer::Claim claim;
  claim.set_cluster(id);
  claim.set_founded_at(static_cast<std::int64_t>(id));
  claim.set_token(7);
  claim.set_has_leader(true);
  claim.set_voters(members.size());
  claim.set_url(members.substr(members.size() - 1));
  for (const char url : founders) claim.add_founder_urls(std::string(1, url));
  for (const char url : members) claim.add_member_urls(std::string(1, url));
  return claim;
}

// The id of the cluster that must stop, or 0.
std::uint64_t Loser(const peer::Claim& one, const peer::Claim& other) {
  EXPECT_FALSE(IsDuplicate(one, other) && IsDuplicate(other, one));
  return IsDuplicate(one, other) ? one.cluster() : IsDuplicate(other, one) ? other.cluster() : 0;
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayWhateverTheirClocksSaid) {
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "abcdefg"), ClaimOf(2, "abc", "abc")), 2);
  EXPECT_EQ(Loser(ClaimOf(2, "abc", "abcdefg"), ClaimOf(1, "abc", "abc")), 1);
}

TEST(DuplicateClusterTest, AClusterWithNoLeaderEndsNobody) {
  peer::Claim remnant = ClaimOf(1, "abc", "abcde");
  remnant.set_has_leader(false);
  EXPECT_EQ(Loser(remnant, ClaimOf(2, "abc", "abc")), 0);
}

TEST(DuplicateClusterTest, AReusedAddressEndsNobody) {
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "cab"), ClaimOf(2, "xyz", "xyzc")), 0);
  peer::Claim other_token = ClaimOf(2, "c", "c");
  other_token.set_token(8);
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "cab"), other_token), 0);
}

TEST(DuplicateClusterTest, BehindOneJoinNameTheYoungerGivesWay) {
  peer::Claim older = ClaimOf(1, "a", "a"), younger = ClaimOf(2, "x", "xyz");
  for (peer::Claim* claim : {&older, &younger}) {
    claim->set_met_by_join_name(true);
    claim->set_group("one join token");
  }
  EXPECT_EQ(Loser(older, younger), 2);
  younger.set_group("another join token");
  EXPECT_EQ(Loser(older, younger), 0);
}

TEST(DuplicateClusterTest, ARecoveredSurvivorGivesWayUntilItsClusterIsRebuilt) {
  const peer::Claim old = ClaimOf(1, "abc", "cab");
  const auto recovered = [](const std::string& members) {
    peer::Claim claim = ClaimOf(2, "c", members);
    claim.add_ancestors(1);
    return claim;
  };
  EXPECT_EQ(Loser(old, recovered("c")), 2);
  EXPECT_EQ(Loser(old, recovered("xc")), 2);
  EXPECT_EQ(Loser(old, recovered("xyc")), 1);
}

TEST(DuplicateClusterTest, ACopyThatWasRestoredElsewhereEndsNobody) {
  peer::Claim drill = ClaimOf(2, "xyz", "xyzc");
  drill.add_ancestors(1);
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "cab"), drill), 0);
}
}  // namespace
}  // namespace holdfast
