#include "cli/dispatch.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace holdfast::cli {
namespace {
TEST(DispatchTest, NoFlagOfACommandHidesAnotherAndEachDefaultIsValid) {
  for (const Command& command : AllCommands()) {
    const conf::Table table = TableOf(command);
    for (const conf::Group& group : table) {
      for (const conf::Setting& setting : group.settings) {
        EXPECT_EQ(conf::Find(table, setting.name), &setting) << command.name << " " << setting.name;
        if (setting.default_value.empty()) continue;
        const std::string flag = fmt::format("--{}={}", setting.name, setting.default_value);
        EXPECT_TRUE(conf::Read(table, {{flag}, {}, {}}).ok()) << command.name << " " << flag;
      }
    }
  }
}
}  // namespace
}  // namespace holdfast::cli
