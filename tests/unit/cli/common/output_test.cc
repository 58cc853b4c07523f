#include "cli/common/output.h"

#include <gtest/gtest.h>

#include "cli/common/console.h"

namespace holdfast::cli {
namespace {
TEST(OutputTest, KeysAndValuesCannotCommandATerminalOrBreakARow) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xff\xc2\x9b"), "é\\x1b[2J\\n\\xff\\xc2\\x9b");
  const Grid grid{{"A", "B", "C"}, {{"ééé", "", "x\ty"}, {"1", "2", ""}}};
  EXPECT_EQ(Render(grid, Format::kTable), "A    B  C\nééé     x\\ty\n1    2\n");
  EXPECT_EQ(Render(grid, Format::kPlain), "ééé\t\tx\\ty\n1\t2\t\n");
}
}  // namespace
}  // namespace holdfast::cli
