#include "cli/dispatch.h"

#include <gtest/gtest.h>

namespace holdfast::cli {
namespace {
TEST(DispatchTest, NoFlagOfACommandHidesAnother) {
  for (const Command& command : AllCommands()) {
    const conf::Table table = TableOf(command);
    for (const conf::Group& group : table) {
      for (const conf::Setting& setting : group.settings) {
        EXPECT_EQ(conf::Find(table, setting.name), &setting) << command.name << " " << setting.name;
      }
    }
  }
}
}  // namespace
}  // namespace holdfast::cli
