#pragma once
#include "core/state/mvcc/mvcc_store.h"

namespace holdfast {
// The digest that `keys` has if the checksums of its live records add up to `live_sum`.
std::uint64_t KeysDigest(const MvccStore& keys, std::uint64_t live_sum);
}  // namespace holdfast
