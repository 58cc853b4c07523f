#pragma once
#include <chrono>

#include "core/base/instant.h"

namespace holdfast {
// The time since 1970.
inline Duration WallClock() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now().time_since_epoch());
}
}  // namespace holdfast
