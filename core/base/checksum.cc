#include "core/base/checksum.h"

#include <memory>

#include "core/base/check.h"

#include <xxhash.h>
// It has the same functions pick the widest vectors that the processor has.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

namespace holdfast {
std::uint64_t Checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t ChecksumOfPieces(std::span<const std::string_view> pieces, std::uint64_t seed) {
  if (pieces.size() == 1) return Checksum(pieces.front(), seed);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       &XXH3_freeState);
  HOLDFAST_CHECK(XXH3_64bits_reset_withSeed(state.get(), seed) == XXH_OK);
  for (const std::string_view piece : pieces) {
    HOLDFAST_CHECK(XXH3_64bits_update(state.get(), piece.data(), piece.size()) == XXH_OK);
  }
  return XXH3_64bits_digest(state.get());
}
}  // namespace holdfast
