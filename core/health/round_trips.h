#pragma once
#include <array>
#include <cstddef>

#include "core/base/instant.h"

namespace holdfast {
// Sums up the round trips measured on one link. Loss and stalls make many samples huge, and must
// not pass for distance, so distance is taken from the quickest ones.
class RoundTrips {
 public:
  void Add(Instant now, Duration sample);

  // The quickest of the last few: it follows a change of route within half a second.
  [[nodiscard]] Duration distance() const { return distance_; }
  // The quickest of the last half minute or so, which load does not move.
  [[nodiscard]] Duration best() const { return std::min(best_[0], best_[1]); }
  // The usual excess over distance(), with outliers capped.
  [[nodiscard]] Duration jitter() const { return jitter_; }
  // A plain moving average, outliers and all.
  [[nodiscard]] Duration recent() const { return recent_; }

 private:
  std::array<Duration, 8> window_{};
  std::size_t count_ = 0;
  std::array<Duration, 2> best_{};
  Instant best_since_;
  Duration distance_{};
  Duration jitter_{};
  Duration recent_{};
};
}  // namespace holdfast
