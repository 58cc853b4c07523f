// The judge must itself be able to say no.
#include "tests/sim/ledger.h"

#include <gtest/gtest.h>

namespace holdfast::sim {
namespace {
class LedgerTest : public testing::Test {
 protected:
  LedgerTest() {
    ledger.Record(2, {one});
    ledger.Record(3, {two});
  }
  static Operation Done(Operation::Kind kind, Duration began, const Version& version) {
    const bool read = kind == Operation::Kind::kRead;
    return {kind,
            "k",
            read ? "" : version.value,
            0,
            Instant(began),
            std::nullopt,
            Operation::End::kDone,
            Instant(began + 1s),
            version.revision,
            !read,
            {version}};
  }

  const Version one{"k", "one", 2}, two{"k", "two", 3};
  Ledger ledger;
};

TEST_F(LedgerTest, AnOldValueMayBeReadOnlyWhileTheWriteIsUnderWay) {
  const Operation write = Done(Operation::Kind::kPut, 10s, two);
  EXPECT_FALSE(ledger.Judge({write, Done(Operation::Kind::kRead, 10500ms, one)}));
  EXPECT_TRUE(ledger.Judge({write, Done(Operation::Kind::kRead, 12s, one)}));
}

TEST_F(LedgerTest, ALostOrRepeatedWriteIsFound) {
  EXPECT_TRUE(ledger.Judge({Done(Operation::Kind::kPut, 0s, {"k", "other", 3})}));
  EXPECT_TRUE(ledger.Record(4, {{"k", "one", 4}}));
}

TEST_F(LedgerTest, AKeyGoesOnlyWithADeleteOrALeaseThatHasRunOut) {
  ledger.Record(4, {{"k", "", 4}});
  const std::vector<Instant> recorded = {Instant(1s), Instant(2s), Instant(5s)};
  Operation put = Done(Operation::Kind::kPut, 1s, two);
  EXPECT_TRUE(ledger.JudgeDeletions({put}, recorded));

  Operation unanswered;
  unanswered.kind = Operation::Kind::kDelete;
  unanswered.key = "k";
  unanswered.began = Instant(4s);
  EXPECT_FALSE(ledger.JudgeDeletions({put, unanswered}, recorded));
  unanswered.began = Instant(6s);
  EXPECT_TRUE(ledger.JudgeDeletions({put, unanswered}, recorded));

  put.leased_until = Instant(5s);
  EXPECT_FALSE(ledger.JudgeDeletions({put}, recorded));
  put.leased_until = Instant(6s);
  EXPECT_TRUE(ledger.JudgeDeletions({put}, recorded));
}

TEST_F(LedgerTest, AWatchMayMissAndRepeatNothing) {
  EXPECT_FALSE(ledger.Judge(WatchRecord{"k", 2, 3, {one, two}}));
  EXPECT_TRUE(ledger.Judge(WatchRecord{"k", 2, 3, {two}}));
  EXPECT_TRUE(ledger.Judge(WatchRecord{"k", 2, 3, {one, one, two}}));
}
}  // namespace
}  // namespace holdfast::sim
