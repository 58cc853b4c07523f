#include "gateway/v1/routes.h"

#include <gtest/gtest.h>

namespace holdfast::gateway {
namespace {
TEST(ArgumentsTest, ADurationHasAUnitOrIsInSeconds) {
  EXPECT_EQ(ParseDuration("1h30m"), 90min);
  EXPECT_EQ(ParseDuration("30"), 30s);
  for (const std::string_view bad : {"", "S", "-1S", "-1s", "inf", "1x", "999999999999H"})
    EXPECT_FALSE(ParseDuration(bad)) << bad;
}
}  // namespace
}  // namespace holdfast::gateway
