#pragma once
#include <cstdint>
#include <string_view>

namespace holdfast {
// XXH3, 64 bits. It finds accidents, not forgeries. Its values are stored, so it may never change.
std::uint64_t Checksum(std::string_view bytes, std::uint64_t seed = 0);
}  // namespace holdfast
