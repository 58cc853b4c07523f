#include "core/integrity/corruption_checker.h"

#include <gtest/gtest.h>

#include "core/base/version.h"

namespace holdfast {
namespace {
// Member 1 of three voters, whose keys have the digest 7.
class CorruptionCheckerTest : public testing::Test {
 protected:
  CorruptionCheckerTest() {
    for (std::uint64_t id = 1; id <= 3; ++id) {
      MemberInfo member;
      member.id = MemberId{id};
      membership_.Put(member);
    }
    checker_.Record(LogIndex(10), /*scrub=*/false, {7});
  }
  void Report(std::uint64_t from, std::uint64_t digest, std::string_view version = kVersion,
              std::uint64_t copied_from = 0) {
    peer::DigestReport report;
    report.set_epoch(from);
    report.set_version(std::string(version));
    report.set_copied_from(copied_from);
    peer::DigestReport::Checkpoint& checkpoint = *report.add_checkpoints();
    checkpoint.set_index(10);
    checkpoint.mutable_digests()->Resize(kTableNames.size(), 0);
    checkpoint.set_digests(0, digest);
    checker_.OnReport(MemberId{from}, report);
  }
  CorruptionChecker::Verdict After(Duration time) {
    return checker_.Tick({now_ += time, membership_, kNoMember});
  }

 private:
  Instant now_{1h};
  Membership membership_;
  CorruptionChecker checker_{MemberId{1}, /*epoch=*/1};
};

TEST_F(CorruptionCheckerTest, AMemberThatIsOutvotedIsCorrupt) {
  Report(2, 8);
  EXPECT_FALSE(After(0s).corrupt);
  Report(3, 8);
  const CorruptionChecker::Verdict verdict = After(0s);
  EXPECT_EQ(verdict.corrupt, "its keys differ from the majority's");
  EXPECT_EQ(verdict.sound.size(), 2);
}

TEST_F(CorruptionCheckerTest, ACopyHasNoSay) {
  Report(2, 8);
  Report(3, 8, kVersion, /*copied_from=*/2);
  EXPECT_FALSE(After(0s).corrupt);
  EXPECT_TRUE(After(5s).split);
}

TEST_F(CorruptionCheckerTest, AMajorityOfAnotherVersionRaisesTheAlarmAndRepairsNothing) {
  Report(2, 8, "another version");
  Report(3, 8, "another version");
  EXPECT_FALSE(After(0s).corrupt);
  EXPECT_TRUE(After(5s).split);
}
}  // namespace
}  // namespace holdfast
