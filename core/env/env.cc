#include "core/env/env.h"

#include <algorithm>

#include "core/base/bytes.h"

namespace holdfast {
std::uint64_t Env::RandomId() const {
  const std::string bytes = random_bytes(sizeof(std::uint64_t));
  return std::max<std::uint64_t>(1, ByteReader(bytes).Fixed<std::uint64_t>());
}
}  // namespace holdfast
