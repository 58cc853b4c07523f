#include <gtest/gtest.h>

#include "core/runtime/join_dialer.h"

namespace holdfast {
using namespace std::string_literals;

TEST(JoinNameTest, ReadsTheTargetsOfSrvRecords) {
  // One question, and two answers whose names point back into it.
  const std::string answer = "\0\1\x81\x80\0\1\0\2\0\0\0\0"s + "\3_hf\4_tcp\4test\0\0\x21\0\1"s +
                             "\xc0\x0c\0\x21\0\1\0\0\0\1\0\x0b\0\0\0\0\x09\x4c\2m1\xc0\x15"s +
                             "\xc0\x0c\0\x21\0\1\0\0\0\1\0\x0b\0\0\0\0\x09\x4d\2m2\xc0\x15"s;
  const std::vector<Url> targets = ReadSrvAnswer(answer);
  ASSERT_EQ(targets.size(), 2);
  EXPECT_EQ(targets[0].Address(), "m1.test:2380");
  EXPECT_EQ(targets[1].Address(), "m2.test:2381");
  for (std::size_t size = 0; size < answer.size(); ++size) {
    EXPECT_LT(ReadSrvAnswer(answer.substr(0, size)).size(), 2);
  }
}

TEST(JoinNameTest, AnAddressStandsForItself) {
  EXPECT_EQ(ResolveJoinName("127.0.0.1:2380", true)->at(0).ToString(), "https://127.0.0.1:2380");
  EXPECT_FALSE(ResolveJoinName("127.0.0.1:port", false).ok());
}
}  // namespace holdfast
