#include "core/base/checksum.h"

#include <gtest/gtest.h>

#include <array>
#include <string>

namespace holdfast {
namespace {
TEST(ChecksumTest, PiecesGiveTheSameAsTheWhole) {
  std::string text;
  for (int number = 0; number < 2000; ++number) text += std::to_string(number);
  for (const std::size_t size : {0, 3, 16, 128, 240, 241, 1024, 6000}) {
    const std::string_view whole = std::string_view(text).substr(0, size);
    const std::array pieces{whole.substr(0, size / 3), std::string_view(), whole.substr(size / 3)};
    EXPECT_EQ(ChecksumOfPieces(pieces, 77), Checksum(whole, 77)) << size;
  }
}
}  // namespace
}  // namespace holdfast
