#include "gateway/json/splitter.h"

#include <gtest/gtest.h>

#include "tests/unit/gateway/common/backend_fixture.h"

namespace holdfast::gateway {
namespace {
using JsonSplitterTest = BackendFixture;

TEST_F(JsonSplitterTest, InputMayBeCutAnywhere) {
  const std::string_view objects = "{\"a\":\"}\\\"\\\\\"}\r\n{\"b\":[{}]}{}";
  for (std::size_t piece = 1; piece < 30; ++piece) {
    EXPECT_EQ(Feed(JsonSplitter(backend_), objects, piece),
              (std::vector<std::string>{R"({"a":"}\"\\"})", R"({"b":[{}]})", "{}"}));
  }
}
}  // namespace
}  // namespace holdfast::gateway
