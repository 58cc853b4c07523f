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

peer::Claim WorkedFor(Duration time, peer::Claim claim) {
  claim.set_clock(time.count());
  return claim;
}

peer::Claim Behind(const std::string& join_name, peer::Claim claim) {
  claim.set_met_by_join_name(true);
  claim.set_group(join_name);
  return claim;
}

// Recovered from member c of cluster 1.
peer::Claim Recovered(const std::string& members) {
  peer::Claim claim = ClaimOf(2, "c", members);
  claim.add_ancestors(1);
  claim.set_replaces(1);
  return claim;
}

// The id of the cluster that must stop, or 0.
std::uint64_t Loser(const peer::Claim& one, const peer::Claim& other) {
  EXPECT_FALSE(IsDuplicate(one, other) && IsDuplicate(other, one));
  return IsDuplicate(one, other) ? one.cluster() : IsDuplicate(other, one) ? other.cluster() : 0;
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayWhateverTheirClocksSaid) {
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "abcdefg"), ClaimOf(2, "abc", "abc")), 2);
  EXPECT_EQ(Loser(WorkedFor(1h, ClaimOf(2, "abc", "abcdefg")), ClaimOf(1, "abc", "abc")), 1);
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayThoughOneOfThemWasRemoved) {
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "abdefg"), ClaimOf(2, "abc", "cba")), 2);
  // The verdict is the same whichever members meet.
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "bdefga"), ClaimOf(2, "abc", "abc")), 2);
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayWhileOneOfThemIsStillAMember) {
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "cde"), ClaimOf(2, "abc", "abc")), 2);
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "def"), ClaimOf(2, "abc", "abc")), 0);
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

TEST(DuplicateClusterTest, BehindOneJoinNameTheYoungerGivesWayButNotToAForgottenTrial) {
  const peer::Claim younger = Behind("name", ClaimOf(2, "x", "xyz"));
  EXPECT_EQ(Loser(Behind("name", ClaimOf(1, "a", "abc")), younger), 2);
  EXPECT_EQ(Loser(Behind("name", WorkedFor(100h, ClaimOf(1, "a", "a"))), younger), 1);
  EXPECT_EQ(Loser(Behind("another name", ClaimOf(1, "a", "abc")), younger), 0);
}

TEST(DuplicateClusterTest, ARecoveredClusterGivesWayUntilItHasOutlivedTheOldOne) {
  const peer::Claim old = WorkedFor(1h, ClaimOf(1, "abc", "cab"));
  EXPECT_EQ(Loser(old, WorkedFor(2h, Recovered("c"))), 2);
  EXPECT_EQ(Loser(old, WorkedFor(2h, Recovered("xc"))), 2);
  EXPECT_EQ(Loser(old, WorkedFor(2h, Recovered("xyc"))), 1);
}

TEST(DuplicateClusterTest, AClusterThatHasWorkedAllAlongIsNotEndedByOneRecoveredFromIt) {
  EXPECT_EQ(Loser(WorkedFor(2h, ClaimOf(1, "abc", "cab")), WorkedFor(2h, Recovered("vwxyc"))), 2);
}

TEST(DuplicateClusterTest, AClusterRecoveredFromARemovedMemberGivesWay) {
  EXPECT_EQ(Loser(ClaimOf(1, "a", "abd"), Recovered("c")), 2);
}

TEST(DuplicateClusterTest, ACopyThatWasRestoredElsewhereEndsNobody) {
  peer::Claim drill = ClaimOf(2, "xyz", "xyzc");
  drill.add_ancestors(1);
  EXPECT_EQ(Loser(ClaimOf(1, "abc", "cab"), drill), 0);
}
}  // namespace
}  // namespace holdfast
