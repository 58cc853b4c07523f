#include "gateway/common/backend.h"

#include <gtest/gtest.h>

#include "tests/unit/gateway/common/backend_fixture.h"

namespace holdfast::gateway {
namespace {
using RequestBufferTest = BackendFixture;

TEST_F(RequestBufferTest, UnfinishedRequestsShareOneBudgetThatSmallOnesPass) {
  options_.max_buffered_bytes = 10'000;
  {
    RequestBuffer first(backend_);
    RequestBuffer second(backend_);
    EXPECT_TRUE(first.Append(std::string(10'000, 'x')).ok());
    EXPECT_EQ(second.Append(std::string(5'000, 'x')).error().code, Code::kResourceExhausted);
    EXPECT_TRUE(second.Append("small").ok());
  }
  EXPECT_EQ(counters_.buffered_bytes, 0U);
}
}  // namespace
}  // namespace holdfast::gateway
