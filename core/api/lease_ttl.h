#pragma once
#include <chrono>
#include <cstdint>
#include <optional>

#include "core/base/instant.h"

// An answered renewal holds for the TTL that it states, counted from the answer, as clients count.
// The log counts from the renewal's entry, which is earlier. Two rules close the gap.
namespace holdfast {
// etcd's bounds, in seconds.
constexpr std::int64_t kMinLeaseTtl = 2;
constexpr std::int64_t kMaxLeaseTtl = 9'000'000'000;

// The leader expires a lease only this long after its deadline, which covers a prompt answer.
constexpr Duration kLeaseGrace = 300ms;

// The TTL that a member or a proxy may state for a renewal that gave `ttl`, `elapsed` after it sent
// the renewal on. Empty means that it must renew again before it answers. A late renewal is
// repeated once; if that is late too, the answer states what is left, but never 0 for a live lease.
constexpr std::optional<std::int64_t> TtlToAnswer(std::int64_t ttl, Duration elapsed,
                                                  bool repeated) {
  if (ttl <= 0 || elapsed <= kLeaseGrace) return ttl;
  const std::int64_t lost = std::chrono::ceil<std::chrono::seconds>(elapsed - kLeaseGrace).count();
  if (!repeated || lost >= ttl) return std::nullopt;
  return ttl - lost;
}
}  // namespace holdfast
