#pragma once
#include <cstddef>
#include <cstdint>

#include "core/api/methods.h"
#include "core/base/instant.h"

namespace holdfast {
// How long a client waits for a revert or a load.
constexpr Duration kRewriteTimeout = 2min;

// By how much a request may exceed --max-request-bytes. Whatever a put has stored must load again,
// though a step of a load has more fields, and perhaps a longer prefix.
constexpr std::size_t RequestBytesAllowance(Method method) {
  return method == Method::kStageLoad ? 4096 : 0;
}

// Commands are judged by the rest, so those may change only with a new op.

// How many keys one revert or load may change.
constexpr std::int64_t kMaxRewrittenKeys = 1'000'000;
// How many leases one revert may return keys to.
constexpr std::int64_t kMaxRewriteLeases = 16384;
// The keys and values of one load.
constexpr std::int64_t kMaxLoadBytes = 256 << 20;
}  // namespace holdfast
