#pragma once
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/base/instant.h"

namespace holdfast {
// Counts times under bounds that start at `kFirstMicroseconds` and double, as etcd's do.
template <std::int64_t kFirstMicroseconds, std::size_t kBoundCount>
struct Histogram {
  static constexpr std::array<Duration, kBoundCount> kBounds = [] {
    std::array<Duration, kBoundCount> bounds{};
    for (std::size_t i = 0; i < kBoundCount; ++i) bounds[i] = Duration(kFirstMicroseconds << i);
    return bounds;
  }();

  void Add(Duration time) {
    ++counts[static_cast<std::size_t>(std::ranges::lower_bound(kBounds, time) - kBounds.begin())];
    sum += time;
  }

  std::array<std::uint64_t, kBoundCount + 1> counts{};  // The last is of those above all bounds.
  Duration sum{};
};
}  // namespace holdfast
