#include "conf/tables.h"

#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>

#include "conf/help.h"
#include "conf/values.h"

namespace holdfast::conf {
namespace {
// Tests run from the project's root.
std::string Contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST(TablesTest, EveryNameIsUniqueAndEveryDefaultIsValid) {
  for (const Table& table : {ServeTable(), ProxyTable(), Table{ClientGroup()}}) {
    std::set<std::string_view> names;
    Sources defaults;
    for (const Group& group : table) {
      for (const Setting& setting : group.settings) {
        EXPECT_TRUE(names.insert(setting.name).second) << setting.name;
        for (const auto alias : Split(setting.aliases, ' ')) {
          EXPECT_TRUE(names.insert(alias).second) << alias;
        }
        if (setting.fallback.empty()) continue;
        defaults.arguments.push_back("--" + std::string(setting.name) + "=");
        defaults.arguments.back() += setting.fallback;
      }
    }
    const auto values = Read(table, defaults);
    EXPECT_TRUE(values.ok()) << values.error().message;
  }
}

// etcd's server takes the last of every flag. etcdctl and grpc-proxy add up their --endpoints.
TEST(TablesTest, OnlyEndpointsAndCachePrefixesAddUpWhenRepeated) {
  const auto repeatable = [](const Table& table) {
    std::set<std::string_view> names;
    for (const Group& group : table) {
      for (const Setting& setting : group.settings) {
        if (setting.repeatable) names.insert(setting.name);
      }
    }
    return names;
  };
  using Names = std::set<std::string_view>;
  EXPECT_EQ(repeatable(ServeTable()), Names{});
  EXPECT_EQ(repeatable(ProxyTable()), (Names{"endpoints", "cache-prefix"}));
  EXPECT_EQ(repeatable({ClientGroup()}), Names{"endpoints"});
  const Sources twice{{"--endpoints=a:1,b:1", "--endpoints=c:1"}, {}, {}};
  EXPECT_EQ(Read(ProxyTable(), twice)->List("endpoints").size(), 3);
}

TEST(TablesTest, TheDocListsTheTables) {
  const std::string marker =
      "<!-- The rest is made from conf/tables.cc and conf/etcd_flags.cc. -->\n";
  const std::string doc = Contents("docs/settings.md");
  ASSERT_NE(doc.find(marker), std::string::npos);
  const std::string wanted = doc.substr(0, doc.find(marker)) + marker + SettingsReference();
  if (doc == wanted) return;
  const std::string draft = testing::TempDir() + "settings.md";
  std::ofstream(draft) << wanted;
  FAIL() << "The doc is behind. To update it: cp " << draft << " docs/settings.md";
}
}  // namespace
}  // namespace holdfast::conf
