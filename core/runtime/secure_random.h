#pragma once
#include <cstdint>
#include <string>

namespace holdfast {
std::string SecureRandomBytes(std::size_t size);
// Never zero.
std::uint64_t SecureRandomId();
}  // namespace holdfast
