#pragma once
#include <cstdint>
#include <span>
#include <string_view>

namespace holdfast {
// XXH3, 64 bits. It finds accidents, not forgeries. Its values are stored, so it may never change.
std::uint64_t Checksum(std::string_view bytes, std::uint64_t seed = 0);
// The same as for the pieces joined.
std::uint64_t ChecksumOfPieces(std::span<const std::string_view> pieces, std::uint64_t seed);
}  // namespace holdfast
