#include "core/cluster/controllers/leader_placement.h"

#include "tests/unit/core/cluster/view_fixture.h"

namespace holdfast {
namespace {
class LeaderPlacementTest : public ViewTest {
 protected:
  LeaderPlacementTest() { AddVoters("abc"); }
  // The transferee's id, or 0.
  std::uint64_t After(Duration time) {
    view.now += time;
    const auto transfer = placement_.Tick(view);
    return transfer ? Raw(transfer->to) : 0;
  }

 private:
  LeaderPlacement placement_;
};

TEST_F(LeaderPlacementTest, AHealthyLeaderStays) {
  EXPECT_EQ(After(0s), 0);
  EXPECT_EQ(After(1h), 0);
}

TEST_F(LeaderPlacementTest, ALeaderThatCannotServeGoesAtOnceToOneThatHasItsLog) {
  reports[1].set_unfit_to_lead(true);
  view.peers[MemberId{2}].has_appended = false;
  EXPECT_EQ(After(0s), 3);
}

TEST_F(LeaderPlacementTest, AReasonMustLastWithoutABreak) {
  member(3).profile.leader_priority = 1;
  EXPECT_EQ(After(0s), 0);
  reports[3].set_steady(false);
  EXPECT_EQ(After(1500ms), 0);
  reports[3].set_steady(true);
  EXPECT_EQ(After(1500ms), 0);
  EXPECT_EQ(After(2s), 3);
}
}  // namespace
}  // namespace holdfast
