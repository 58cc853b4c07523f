#pragma once
#include <cstdint>

#include "core/base/instant.h"

namespace holdfast {
// SplitMix64: the same numbers from the same seed on every platform. Not for secrets.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t Next() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }
  // In [0, bound), or 0 when the bound is.
  std::uint64_t Below(std::uint64_t bound) { return bound == 0 ? 0 : Next() % bound; }
  // In [low, high].
  Duration Between(Duration low, Duration high) {
    return low + Duration(Below(static_cast<std::uint64_t>((high - low).count()) + 1));
  }
  bool Percent(std::uint64_t chance) { return Below(100) < chance; }

 private:
  std::uint64_t state_;
};
}  // namespace holdfast
