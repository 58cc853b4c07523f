#pragma once
#include <cstdint>
#include <vector>

#include "core/base/instant.h"

namespace holdfast::cli::bench {
// Counts times in buckets that widen with their size, so it takes at most 60 KB however many it is
// given. A quantile is never too low, and too high by less than 1%.
class Histogram {
 public:
  // A negative time counts as zero.
  void Add(Duration time);
  void Merge(const Histogram& other);

  // The least time that `share` (0 to 1) of those added do not exceed. Zero if there are none.
  [[nodiscard]] Duration Quantile(double share) const;
  [[nodiscard]] Duration longest() const { return longest_; }

 private:
  std::vector<std::int64_t> buckets_;
  std::int64_t count_ = 0;
  Duration longest_{};
};
}  // namespace holdfast::cli::bench
