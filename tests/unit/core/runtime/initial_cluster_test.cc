#include "core/runtime/initial_cluster.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

namespace holdfast {
namespace {
using testing::ElementsAre;
using testing::HasSubstr;

class DiscoveryTest : public testing::Test {
 protected:
  Status Discover(const std::string& advertised, const std::string& suffix = "") {
    const Dns dns{[this](const std::string& name) { return records_[name]; },
                  [](Url url) {
                    if (url.host == "b.test") url.host = "10.0.0.2";
                    return std::vector{url};
                  }};
    member_.peer_urls = {advertised};
    return DiscoverInitialCluster(dns, {"test", suffix}, member_);
  }

  [[nodiscard]] std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const Founder& founder : member_.initial_cluster) names.push_back(founder.name);
    return names;
  }

  std::map<std::string, std::vector<Url>> records_{
      {"_etcd-server._tcp.test", {{false, false, "A.test", 1}, {false, false, "b.test", 1}}},
      {"_etcd-server-ssl-blue._tcp.test", {{false, false, "c.test", 2}}}};
  MemberOptions member_;
};

TEST_F(DiscoveryTest, AMemberFindsItsRecordByItsAddress) {
  ASSERT_TRUE(Discover("http://10.0.0.2:1").ok());
  EXPECT_THAT(Names(), ElementsAre("http://a.test:1", "http://b.test:1"));
  EXPECT_THAT(member_.peer_urls, ElementsAre("http://b.test:1"));
}

TEST_F(DiscoveryTest, OneThatWasAddedKeepsTheUrlThatItWasAddedWith) {
  member_.existing_cluster = true;
  ASSERT_TRUE(Discover("http://10.0.0.2:1").ok());
  EXPECT_THAT(Names(), ElementsAre("http://a.test:1", "default"));
  EXPECT_THAT(member_.peer_urls, ElementsAre("http://10.0.0.2:1"));
}

TEST_F(DiscoveryTest, ASuffixSelectsOtherRecords) {
  ASSERT_TRUE(Discover("https://c.test:2", "blue").ok());
  EXPECT_THAT(Names(), ElementsAre("https://c.test:2"));
  EXPECT_THAT(Discover("https://c.test:2", "red").error().message,
              HasSubstr("_etcd-server-ssl-red._tcp.test"));
}

TEST_F(DiscoveryTest, AMemberThatIsNotListedFoundsNothing) {
  for (const char* url : {"http://10.0.0.3:1", "http://b.test:2", "https://b.test:1"}) {
    EXPECT_THAT(Discover(url).error().message, HasSubstr("exactly one record")) << url;
    EXPECT_TRUE(member_.initial_cluster.empty());
  }
}
}  // namespace
}  // namespace holdfast
