#include "gateway/locks/join_limit.h"

#include <gtest/gtest.h>

#include "tests/unit/core/io/loop_support.h"

namespace holdfast::gateway {
namespace {
class JoinLimitTest : public testing::Test {
 protected:
  JoinLimitTest() {
    for (std::size_t i = 0; i < JoinLimit::kMaxJoining; ++i) Enter("busy");
  }

  void Enter(const std::string& token) {
    limit_.Enter(*WithToken(token), [this](JoinLimit::Slot slot) {
      slots_.push_back(std::move(slot));
      ++started_;
    });
  }

  Loop loop_;
  JoinLimit limit_{loop_};
  std::deque<JoinLimit::Slot> slots_;
  std::size_t started_ = 0;
};

TEST_F(JoinLimitTest, OneMoreStartsWhenOneHasJoinedAndOtherUsersDoNotWait) {
  Enter("busy");
  Enter("busy");
  EXPECT_EQ(started_, JoinLimit::kMaxJoining);
  Enter("other");
  EXPECT_EQ(std::exchange(started_, 0), JoinLimit::kMaxJoining + 1);
  slots_.pop_front();
  EXPECT_TRUE(RunUntil(loop_, [&] { return started_ > 0; }));
}

TEST_F(JoinLimitTest, ACallerStartsThoughThoseAheadNeverFinish) {
  Enter("busy");
  EXPECT_TRUE(RunUntil(loop_, [&] { return started_ > JoinLimit::kMaxJoining; }));
}
}  // namespace
}  // namespace holdfast::gateway
