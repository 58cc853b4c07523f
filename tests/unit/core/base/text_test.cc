#include "core/base/text.h"

#include <gtest/gtest.h>

namespace holdfast {
namespace {
using namespace std::string_literals;

std::string AsJsonString(std::string_view text) {
  std::string json;
  AppendJsonString(json, text);
  return json;
}

TEST(TextTest, OnlyWellFormedUtf8IsText) {
  for (const std::string_view good : {"", "é", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"})
    EXPECT_TRUE(IsUtf8(good));
  for (const std::string_view bad :
       {"\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\x80"}) {
    EXPECT_FALSE(IsUtf8(bad));
  }
}

TEST(TextTest, AnyBytesMakeAJsonString) {
  EXPECT_EQ(AsJsonString(""), R"("")");
  EXPECT_EQ(AsJsonString("\"\\\n\0é"s), R"("\"\\\n\u0000é")");
  EXPECT_EQ(AsJsonString("\xff-\xc3-\xe2\x82"), "\"\ufffd-\ufffd-\ufffd\ufffd\"");
  std::string escaped;
  for (int i = 0; i < 3000; ++i) escaped += "\\u0001";
  EXPECT_EQ(AsJsonString(std::string(3000, '\1')), '"' + escaped + '"');
}

TEST(TextTest, PercentCodingKeepsEveryByteAndRefusesAShortEscape) {
  EXPECT_EQ(PercentEncoded("a b+%\xff\n#", "#"), "a b+%25%FF%0A%23");
  EXPECT_EQ(PercentDecoded("a b+%25%ff%00"), "a b+%\xff\0"s);
  for (const std::string_view bad : {"%", "%4", "%4g", "%-1", "%41%"})
    EXPECT_FALSE(PercentDecoded(bad)) << bad;
}
}  // namespace
}  // namespace holdfast
