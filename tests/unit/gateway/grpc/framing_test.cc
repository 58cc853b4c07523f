#include "gateway/grpc/framing.h"

#include <gtest/gtest.h>

#include "tests/unit/gateway/common/backend_fixture.h"

namespace holdfast::gateway {
namespace {
using namespace std::string_literals;
using DeframerTest = BackendFixture;

TEST_F(DeframerTest, InputMayBeCutAnywhere) {
  const std::string frames = "\0\0\0\0\2ab\0\0\0\0\0\0\0\0\0\1c"s;
  for (std::size_t piece = 1; piece < 30; ++piece) {
    EXPECT_EQ(Feed(Deframer(backend_, false), frames, piece),
              (std::vector<std::string>{"ab", "", "c"}));
  }
}

TEST_F(DeframerTest, ASizeIsRefusedBeforeItsBytesCome) {
  EXPECT_EQ(Feed(Deframer(backend_, false), "\0\0\x20\0\1"s, 5).back(),
            "grpc: received message larger than max (2097153 vs. 2097152)");
}
}  // namespace
}  // namespace holdfast::gateway
