#include "conf/units.h"

#include <gtest/gtest.h>

namespace holdfast::conf {
namespace {
TEST(UnitsTest, ReadsWhatGoAndPeopleWrite) {
  EXPECT_EQ(ParseDuration("1h30m"), 90min);
  EXPECT_EQ(ParseDuration("1.5s"), 1500ms);
  EXPECT_EQ(ParseDuration("2d"), 48h);
  EXPECT_EQ(ParseBytes("1.5MiB"), 1572864);
  EXPECT_EQ(ParseBytes("2 GB"), 2'000'000'000);
  for (const char* bad : {"", "5", "-1s", "1x", "s", "1s5", "infs", "1e3s", "9999999999h"}) {
    EXPECT_EQ(ParseDuration(bad), std::nullopt) << bad;
  }
  for (const char* bad : {"", "1,000", "1.5", "010", "1MB1", "99999999999TB"}) {
    EXPECT_EQ(ParseBytes(bad), std::nullopt) << bad;
  }
}

TEST(UnitsTest, WritesWhatPeopleRead) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1572864), "1.5 MiB");
  EXPECT_EQ(FormatDuration(250us), "0.25ms");
  EXPECT_EQ(FormatDuration(999'900us), "999.9ms");
  EXPECT_EQ(FormatDuration(1500ms), "1.5s");
  EXPECT_EQ(FormatDuration(25h + 5s), "1d1h5s");
}
}  // namespace
}  // namespace holdfast::conf
