#include "core/state/store/login_table.h"

#include <gtest/gtest.h>

namespace holdfast {
namespace {
std::string Extension(std::uint64_t id, const std::string& user, Duration deadline) {
  return LoginTable::Encode(id, {user, ClusterTime(deadline)}).bytes;
}

TEST(LoginTableTest, ADeadlineNeverMovesBackAndAnEmptyTableHasNoDigest) {
  LoginTable table;
  EXPECT_TRUE(table.Extend(Extension(1, "a", 5s) + Extension(1, "a", 9s) + Extension(1, "a", 7s)));
  EXPECT_FALSE(table.Extend("cut"));
  table.Expire(ClusterTime(8s), 10);
  EXPECT_EQ(table.DeadlineOf(1), ClusterTime(9s));
  EXPECT_NE(table.digest(), 0U);
  table.Expire(ClusterTime(9s), 10);
  EXPECT_EQ(table.DeadlineOf(1), ClusterTime());
  EXPECT_EQ(table.digest(), 0U);
}

TEST(LoginTableTest, AUserAtItsLimitKeepsItsLoginsAndLeavesRoomForOthers) {
  LoginTable table;
  constexpr std::uint64_t kLimit = LoginTable::kMaxLoginsOfUser;
  for (std::uint64_t id = 0; id <= kLimit; ++id) table.Extend(Extension(id, "a", 1s));
  EXPECT_EQ(table.DeadlineOf(kLimit), ClusterTime());
  table.Extend(Extension(0, "a", 2s) + Extension(kLimit + 1, "b", 2s));
  EXPECT_EQ(table.DeadlineOf(0), ClusterTime(2s));
  EXPECT_EQ(table.DeadlineOf(kLimit + 1), ClusterTime(2s));
}
}  // namespace
}  // namespace holdfast
