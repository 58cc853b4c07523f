#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "core/io/log.h"

namespace holdfast {
namespace {
TEST(LogTest, AFloodOfDifferentWarningsIsCutShortAndHidesNoError) {
  LogOptions options;
  options.bare = true;
  options.outputs = {testing::TempDir() + "flood-" + std::to_string(getpid())};
  {
    const auto log = OpenLog(options).value();
    for (int port = 0; port < 3000; ++port) log->Warn("refused port " + std::to_string(port));
    log->Fault("the disk is full");
  }
  std::ifstream file(options.outputs[0]);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  unlink(options.outputs[0].c_str());
  ASSERT_EQ(lines.size(), 102U);
  EXPECT_EQ(lines[99], "refused port 99");
  EXPECT_EQ(lines[100], "the disk is full");
  EXPECT_EQ(lines[101], "2900 more lines of this level were left out, being too many");
}
}  // namespace
}  // namespace holdfast
