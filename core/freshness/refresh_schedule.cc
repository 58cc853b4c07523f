#include "core/freshness/refresh_schedule.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace holdfast {
namespace {
// Reads that are more bounds apart than this are not prepared for. Otherwise two with a tight bound
// could cause thousands of requests.
constexpr std::int64_t kMostBoundsInGap = 100;
}  // namespace

void RefreshSchedule::OnRead(Instant now, Duration max_stale) {
  if (max_stale < kShortestPeriod) return;
  const auto power =
      static_cast<int>(std::bit_width(static_cast<std::uint64_t>(max_stale.count())));
  Readers& readers = readers_.try_emplace(power, Readers{max_stale, now}).first->second;
  const Duration gap = now - std::exchange(readers.last_read, now);
  readers.max_stale = std::min(readers.max_stale, max_stale);
  if (gap > kLongestGap || gap / kMostBoundsInGap > max_stale) {
    readers = {max_stale, now};
  } else if (gap >= readers.gap / 2) {
    readers.gap = std::max(gap, readers.gap - readers.gap / 8);
    readers.gap_seen = now;
  } else if (now > readers.gap_seen + 2 * readers.gap) {
    // Until then, the short gaps within a burst of reads do not hide the long ones between bursts.
    readers.gap /= 2;
    readers.gap_seen = now;
  }
}

Instant RefreshSchedule::Due(Instant now) const {
  Instant due = kNever;
  for (const auto& [power, readers] : readers_) {
    const Duration period = std::max(readers.max_stale / 3, kShortestPeriod);
    const Instant next = std::max(now, requested_ + period);
    if (next <= readers.last_read + 2 * readers.gap) due = std::min(due, next);
  }
  return due;
}
}  // namespace holdfast
