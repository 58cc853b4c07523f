#pragma once
#include <array>
#include <cstddef>
#include <string_view>

// gRPC's messages in a stream of bytes: a flag for compression, four bytes of length, the message.
namespace holdfast {
constexpr std::size_t kFramePrefixBytes = 5;
using FramePrefix = std::array<char, kFramePrefixBytes>;

inline FramePrefix PrefixFor(std::size_t message_size) {
  const auto byte = [&](int shift) { return static_cast<char>(message_size >> shift); };
  return {0, byte(24), byte(16), byte(8), byte(0)};
}

// `frame` must begin with a whole prefix.
inline std::size_t MessageSizeOf(std::string_view frame) {
  std::size_t size = 0;
  for (const unsigned char byte : frame.substr(1, kFramePrefixBytes - 1)) size = size << 8 | byte;
  return size;
}
}  // namespace holdfast
