#include "core/cluster/controllers/autopilot.h"

#include "tests/unit/core/cluster/view_fixture.h"

namespace holdfast {
namespace {
class AutopilotTest : public ViewTest {
 protected:
  AutopilotTest() {
    options.voters = 3;
    options.dead_member_timeout = 1min;
  }
  // Makes the change, and says why.
  std::string Tick() {
    const auto change = autopilot_.Tick(view);
    if (!change) return "nothing";
    membership = change->next;
    return change->why;
  }

 private:
  Autopilot autopilot_{options, /*founders=*/1};
};

TEST_F(AutopilotTest, PromotesTheStandbyInTheZoneWithNoVoter) {
  AddVoters("ab");
  Add(3, "b", /*votes=*/false);
  Add(4, "c", /*votes=*/false);
  EXPECT_EQ(Tick(), "standby \"m4\" gets a vote, as the cluster is short of one");
  EXPECT_EQ(Tick(), "nothing");
}

TEST_F(AutopilotTest, GivesNoVoteToAMemberThatHasNotCaughtUp) {
  AddVoters("ab");
  Add(3, "c", /*votes=*/false);
  view.peers[MemberId{3}].has_committed = false;
  EXPECT_EQ(Tick(), "nothing");
}

TEST_F(AutopilotTest, MovesAVoteToAnEmptyZone) {
  AddVoters("aab");
  Add(4, "c", /*votes=*/false);
  EXPECT_EQ(Tick(), "standby \"m4\" gets a vote, to spread the voters over zones");
  EXPECT_EQ(Tick(), "\"m2\" becomes a standby, as the cluster has voters enough");
}

TEST_F(AutopilotTest, KeepsADeadVoterUntilItIsReplaced) {
  AddVoters("abc");
  Silence(3);
  view.now += 2min;
  EXPECT_EQ(Tick(), "nothing");
  Add(4, "c", /*votes=*/false);
  reports[4].add_silent(3);
  EXPECT_EQ(Tick(), "standby \"m4\" gets a vote, as the cluster is short of one");
  EXPECT_EQ(Tick(), "removing \"m3\", which has been silent for --dead-member-timeout");
}

TEST_F(AutopilotTest, RemovesNobodyWhomAnotherMemberHearsOrWhomANewLeaderHasNotWaitedFor) {
  AddVoters("abc");
  Add(4, "a", /*votes=*/false);
  Silence(4);
  view.now += 2min;
  reports[2].clear_silent();
  EXPECT_EQ(Tick(), "nothing");
  reports[2].add_silent(4);
  view.active_since = view.now;
  EXPECT_EQ(Tick(), "nothing");
  view.now += 1min;
  EXPECT_NE(Tick(), "nothing");
}

TEST_F(AutopilotTest, RaisesTheFeatureLevelOnlyToWhatEveryMemberReports) {
  AddVoters("abc");
  membership.feature_level = 1;
  reports[2].set_feature_level(2);
  EXPECT_EQ(Tick(), "every member is ready, so the feature level rises to 2");
  EXPECT_EQ(Tick(), "nothing");
}
}  // namespace
}  // namespace holdfast
