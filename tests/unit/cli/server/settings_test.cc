#include "cli/server/settings.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "conf/help.h"
#include "conf/values.h"
#include "core/base/text.h"

namespace holdfast::cli {
namespace {
using namespace conf;

std::string Cell(const std::string& text) {
  return absl::StrReplaceAll(text, {{"|", "\\|"}, {"*", "\\*"}});
}

std::string MarkdownRow(const Setting& setting) {
  std::string also;
  for (const std::string_view alias : SplitList(setting.aliases, ' ')) {
    also += fmt::format("<br>`--{}`", alias);
  }
  const std::string help = Cell(std::string(setting.help));
  if (setting.support == Support::kHonoured) {
    return fmt::format("| `{}`{} | {} | {} |\n", Cell(Synopsis(setting)), also,
                       HasDefault(setting) ? fmt::format("`{}`", setting.default_value) : "", help);
  }
  std::string verdict = setting.support == Support::kIgnored ? "ignored" : "refused";
  if (setting.support == Support::kAlwaysOn) verdict = "always on";
  if (!setting.default_value.empty()) verdict += fmt::format(" unless `{}`", setting.default_value);
  return fmt::format("| `--{}`{} | {} | {} |\n", setting.name, also, verdict, help);
}

// Neighbouring flags that are ignored or refused for the same reason share a row.
std::string MarkdownRows(const Group& group) {
  std::string text;
  for (const Setting& setting : group.settings) {
    const std::string row = MarkdownRow(setting);
    const std::string last_cells = row.substr(row.find(" | "));
    if (setting.support != Support::kHonoured && text.ends_with(last_cells)) {
      text.replace(text.size() - last_cells.size(), last_cells.size(), "<br>" + row.substr(2));
    } else {
      text += row;
    }
  }
  return text;
}

bool Holds(const Table& table, const Group& group) {
  return std::any_of(table.begin(), table.end(), [&](const Group& other) {
    return other.settings.data() == group.settings.data();
  });
}

std::string SettingsReference() {
  const Table serve = ServeTable();
  const Table proxy = ProxyTable();
  Table groups = serve;
  std::copy_if(proxy.begin(), proxy.end(), std::back_inserter(groups),
               [&](const Group& group) { return !Holds(serve, group); });
  const auto honoured = [](const Group& group) {
    return group.settings[0].support == Support::kHonoured;
  };
  std::stable_partition(groups.begin(), groups.end(), honoured);
  std::string text;
  for (const Group& group : groups) {
    const bool both = Holds(serve, group) && Holds(proxy, group);
    text += fmt::format("\n## {}\n\nFor `{}`.\n\n| flag | {} |\n|---|---|---|\n", group.title,
                        both ? "serve` and `proxy" : (Holds(serve, group) ? "serve" : "proxy"),
                        honoured(group) ? "default | meaning" : "what happens | why");
    text += MarkdownRows(group);
  }
  return text;
}

// Tests run from the project's root.
std::string Contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST(SettingsTest, EveryNameIsUniqueAndEveryDefaultIsValid) {
  for (const Table& table : {ServeTable(), ProxyTable()}) {
    std::set<std::string_view> names;
    Sources defaults;
    for (const Group& group : table) {
      for (const Setting& setting : group.settings) {
        EXPECT_TRUE(names.insert(setting.name).second) << setting.name;
        for (const auto alias : SplitList(setting.aliases, ' ')) {
          EXPECT_TRUE(names.insert(alias).second) << alias;
        }
        if (setting.default_value.empty()) continue;
        defaults.arguments.push_back("--" + std::string(setting.name) + "=");
        defaults.arguments.back() += setting.default_value;
      }
    }
    const auto values = Read(table, defaults);
    EXPECT_TRUE(values.ok()) << values.error().message;
  }
}

// etcd's server takes the last of every flag. etcdctl and grpc-proxy add up their --endpoints.
TEST(SettingsTest, OnlyEndpointsAndPrefixesAddUpWhenRepeated) {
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
  EXPECT_EQ(repeatable(ProxyTable()), (Names{"endpoints", "cache-prefix", "max-stale-prefix"}));
  const Sources twice{{"--endpoints=a:1,b:1", "--endpoints=c:1"}, {}, {}};
  EXPECT_EQ(Read(ProxyTable(), twice)->List("endpoints").size(), 3);
}

TEST(SettingsTest, TheDocListsTheTables) {
  const std::string doc = Contents("docs/reference/settings.md");
  const std::size_t marker = doc.find("<!-- The rest is made from ");
  ASSERT_NE(marker, std::string::npos);
  const std::string wanted =
      doc.substr(0, marker) +
      "<!-- The rest is made from cli/server/settings.cc and cli/server/etcd_flags.cc. -->\n" +
      SettingsReference();
  if (doc == wanted) return;
  const std::string draft = testing::TempDir() + "settings.md";
  std::ofstream(draft) << wanted;
  FAIL() << "The doc is behind. To update it: cp " << draft << " docs/reference/settings.md";
}
}  // namespace
}  // namespace holdfast::cli
