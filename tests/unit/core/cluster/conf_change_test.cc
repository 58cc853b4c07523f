#include "core/cluster/conf_change.h"

#include "core/api/errors.h"
#include "tests/unit/core/cluster/view_fixture.h"

namespace holdfast {
namespace {
class ConfChangeTest : public ViewTest {
 protected:
  ConfChangeTest() { AddVoters("abc"); }
  // An empty directory asks for the place at member 3's address.
  Result<Membership> Replace(const std::string& name) {
    peer::ConfChange change;
    change.set_kind(peer::ConfChange::ADMIT);
    change.set_id(9);
    change.set_directory(9);
    change.add_peer_urls("http://m3");
    change.mutable_profile()->set_name(name);
    change.mutable_profile()->set_feature_level(kFeatureLevel);
    return NextMembership(view, options, change);
  }
};

TEST_F(ConfChangeTest, AWipedMemberGetsANewIdAndNoVoteYet) {
  EXPECT_TRUE(Replace("m3").error() == errors::kUnhealthy);  // The old one still answers.
  Silence(3);
  const Membership next = *Replace("m3");
  EXPECT_TRUE(next.WasRemoved(MemberId{3}));
  EXPECT_TRUE(next.Find(MemberId{9})->learner);
  EXPECT_EQ(Replace("stranger").error().code, Code::kFailedPrecondition);
}

TEST_F(ConfChangeTest, ARemovalMustLeaveAMajorityThatAnswers) {
  Silence(3);
  peer::ConfChange change;
  change.set_kind(peer::ConfChange::REMOVE);
  change.set_id(2);
  EXPECT_TRUE(NextMembership(view, options, change).error() == errors::kUnhealthy);
  change.set_id(3);
  EXPECT_EQ(NextMembership(view, options, change)->voters(), 2);
}
}  // namespace
}  // namespace holdfast
