#include "gateway/rpc/rpc_responder.h"

#include <gtest/gtest.h>

namespace holdfast::gateway {
namespace {
TEST(GrpcTimeoutTest, TakesEachUnitAndAtMostEightDigits) {
  EXPECT_EQ(ParseGrpcTimeout("99999999H"), 99999999h);
  EXPECT_EQ(ParseGrpcTimeout("2M"), 2min);
  EXPECT_EQ(ParseGrpcTimeout("2S"), 2s);
  EXPECT_EQ(ParseGrpcTimeout("2m"), 2ms);
  EXPECT_EQ(ParseGrpcTimeout("2u"), 2us);
  EXPECT_EQ(ParseGrpcTimeout("1n"), 1us);
  for (const std::string_view bad : {"", "S", "-1S", "-1s", "inf", "1x", "999999999999H"})
    EXPECT_FALSE(ParseGrpcTimeout(bad)) << bad;
}
}  // namespace
}  // namespace holdfast::gateway
