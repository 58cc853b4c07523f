#include "cli/bench/stats/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace holdfast::cli::bench {
namespace {
// A bucket keeps a time's top eight bits, so each doubling has 128 buckets.
constexpr std::size_t kKeptBits = 8;
constexpr std::size_t kPerDoubling = std::size_t{1} << (kKeptBits - 1);

std::size_t BucketOf(std::uint64_t microseconds) {
  const std::size_t dropped =
      std::max<std::size_t>(std::bit_width(microseconds), kKeptBits) - kKeptBits;
  return dropped * kPerDoubling + (microseconds >> dropped);
}

Duration TopOf(std::size_t bucket) {
  const std::size_t dropped = std::max<std::size_t>(bucket / kPerDoubling, 1) - 1;
  const std::uint64_t kept = bucket - dropped * kPerDoubling;
  return Duration(((kept + 1) << dropped) - 1);
}
}  // namespace

void Histogram::Add(Duration time) {
  time = std::max(time, Duration{});
  const std::size_t bucket = BucketOf(time.count());
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  ++count_;
  longest_ = std::max(longest_, time);
}

void Histogram::Merge(const Histogram& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  for (std::size_t i = 0; i < other.buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  longest_ = std::max(longest_, other.longest_);
}

Duration Histogram::Quantile(double share) const {
  // Without the small subtraction, rounding could make 99.9% of 1,000 more than 999.
  const double rank = std::max(1.0, std::ceil(share * static_cast<double>(count_) - 1e-6));
  std::int64_t seen = 0;
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (static_cast<double>(seen) >= rank) return std::min(TopOf(bucket), longest_);
  }
  return longest_;
}
}  // namespace holdfast::cli::bench
