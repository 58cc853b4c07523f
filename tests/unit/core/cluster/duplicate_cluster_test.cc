#include "core/cluster/duplicate_cluster.h"

#include <gtest/gtest.h>

namespace holdfast {
namespace {
// Each letter is a peer URL. The sender is the last member.
peer::ClusterDescriptor DescriptorOf(std::uint64_t id, const std::string& founders,
                                     const std::string& members) {
  peer::ClusterDescriptor descriptor;
  descriptor.set_cluster(id);
  descriptor.set_founded_at(static_cast<std::int64_t>(id));
  descriptor.set_token(7);
  descriptor.set_has_leader(true);
  descriptor.set_voters(members.size());
  descriptor.set_url(members.substr(members.size() - 1));
  for (const char url : founders) descriptor.add_founder_urls(std::string(1, url));
  for (const char url : members) descriptor.add_member_urls(std::string(1, url));
  return descriptor;
}

peer::ClusterDescriptor WorkedFor(Duration time, peer::ClusterDescriptor descriptor) {
  descriptor.set_clock(time.count());
  return descriptor;
}

peer::ClusterDescriptor Behind(const std::string& join_name, peer::ClusterDescriptor descriptor) {
  descriptor.set_met_by_join_name(true);
  descriptor.set_group(join_name);
  return descriptor;
}

// Recovered from member c of cluster 1.
peer::ClusterDescriptor Recovered(const std::string& members) {
  peer::ClusterDescriptor descriptor = DescriptorOf(2, "c", members);
  descriptor.add_ancestors(1);
  descriptor.set_replaces(1);
  return descriptor;
}

// The id of the cluster that must stop, or 0.
std::uint64_t Loser(const peer::ClusterDescriptor& one, const peer::ClusterDescriptor& other) {
  EXPECT_FALSE(MustStopAsDuplicate(one, other) && MustStopAsDuplicate(other, one));
  return MustStopAsDuplicate(one, other)   ? one.cluster()
         : MustStopAsDuplicate(other, one) ? other.cluster()
                                           : 0;
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayWhateverTheirClocksSaid) {
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "abcdefg"), DescriptorOf(2, "abc", "abc")), 2);
  EXPECT_EQ(Loser(WorkedFor(1h, DescriptorOf(2, "abc", "abcdefg")), DescriptorOf(1, "abc", "abc")),
            1);
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayThoughOneOfThemWasRemoved) {
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "abdefg"), DescriptorOf(2, "abc", "cba")), 2);
  // The verdict is the same whichever members meet.
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "bdefga"), DescriptorOf(2, "abc", "abc")), 2);
}

TEST(DuplicateClusterTest, WipedFoundersGiveWayWhileOneOfThemIsStillAMember) {
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "cde"), DescriptorOf(2, "abc", "abc")), 2);
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "def"), DescriptorOf(2, "abc", "abc")), 0);
}

TEST(DuplicateClusterTest, AClusterWithNoLeaderEndsNobody) {
  peer::ClusterDescriptor remnant = DescriptorOf(1, "abc", "abcde");
  remnant.set_has_leader(false);
  EXPECT_EQ(Loser(remnant, DescriptorOf(2, "abc", "abc")), 0);
}

TEST(DuplicateClusterTest, AReusedAddressEndsNobody) {
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "cab"), DescriptorOf(2, "xyz", "xyzc")), 0);
  peer::ClusterDescriptor other_token = DescriptorOf(2, "c", "c");
  other_token.set_token(8);
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "cab"), other_token), 0);
}

TEST(DuplicateClusterTest, BehindOneJoinNameTheYoungerGivesWayButNotToAForgottenTrial) {
  const peer::ClusterDescriptor younger = Behind("name", DescriptorOf(2, "x", "xyz"));
  EXPECT_EQ(Loser(Behind("name", DescriptorOf(1, "a", "abc")), younger), 2);
  EXPECT_EQ(Loser(Behind("name", WorkedFor(100h, DescriptorOf(1, "a", "a"))), younger), 1);
  EXPECT_EQ(Loser(Behind("another name", DescriptorOf(1, "a", "abc")), younger), 0);
}

TEST(DuplicateClusterTest, ARecoveredClusterGivesWayUntilItHasOutlivedTheOldOne) {
  const peer::ClusterDescriptor old = WorkedFor(1h, DescriptorOf(1, "abc", "cab"));
  EXPECT_EQ(Loser(old, WorkedFor(2h, Recovered("c"))), 2);
  EXPECT_EQ(Loser(old, WorkedFor(2h, Recovered("xc"))), 2);
  EXPECT_EQ(Loser(old, WorkedFor(2h, Recovered("xyc"))), 1);
}

TEST(DuplicateClusterTest, AClusterThatHasWorkedAllAlongIsNotEndedByOneRecoveredFromIt) {
  EXPECT_EQ(Loser(WorkedFor(2h, DescriptorOf(1, "abc", "cab")), WorkedFor(2h, Recovered("vwxyc"))),
            2);
}

TEST(DuplicateClusterTest, AClusterRecoveredFromARemovedMemberGivesWay) {
  EXPECT_EQ(Loser(DescriptorOf(1, "a", "abd"), Recovered("c")), 2);
}

TEST(DuplicateClusterTest, ACopyThatWasRestoredElsewhereEndsNobody) {
  peer::ClusterDescriptor drill = DescriptorOf(2, "xyz", "xyzc");
  drill.add_ancestors(1);
  EXPECT_EQ(Loser(DescriptorOf(1, "abc", "cab"), drill), 0);
}
}  // namespace
}  // namespace holdfast
