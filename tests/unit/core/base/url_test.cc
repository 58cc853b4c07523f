#include "core/base/url.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace holdfast {
using testing::HasSubstr;

TEST(UrlTest, ReadsWhatEtcdsFlagsTake) {
  for (const char* text : {"http://localhost:2379", "https://10.0.0.1:2380", "http://[::1]:1",
                           "unix:///run/holdfast.sock", "unixs://localhost:2379"}) {
    EXPECT_EQ(ParseUrl(text).value().ToString(), text);
  }
  EXPECT_EQ(ParseUrl("HTTPS://db:2379/").value().ToString(), "https://db:2379");
  EXPECT_EQ(ParseEndpoint("db:2379", true).value().ToString(), "https://db:2379");
  EXPECT_EQ(ParseEndpoint(":2379", false).value().host, "0.0.0.0");
}

TEST(UrlTest, NamesWhatIsWrong) {
  EXPECT_THAT(ParseUrl("db:2379").error().message, HasSubstr("must start with"));
  EXPECT_THAT(ParseUrl("http://db").error().message, HasSubstr("no port"));
  EXPECT_THAT(ParseUrl("http://db:70000").error().message, HasSubstr("0 to 65535"));
  EXPECT_THAT(ParseUrl("http://db:1/v3").error().message, HasSubstr("path"));
  EXPECT_THAT(ParseUrl("http://::1:1").error().message, HasSubstr("brackets"));
  EXPECT_THAT(ParseUrl("http://a\nb:1").error().message, HasSubstr("a\\nb"));
}
}  // namespace holdfast
