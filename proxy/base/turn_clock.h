#pragma once
#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/base/instant.h"

namespace holdfast::proxy {
// The time of the present turn, and the earliest time for which a turn has been asked.
class TurnClock {
 public:
  void BeginTurn(Instant now) {
    now_ = now;
    lateness_ = now - std::min(now, std::exchange(due_, kNever));
  }
  // Whether `when` has come. If not, asks for a turn by then.
  bool Reached(Instant when) {
    if (now_ < when) due_ = std::min(due_, when);
    return now_ >= when;
  }

  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] Instant due() const { return due_; }
  // How long after it was due this turn came.
  [[nodiscard]] Duration lateness() const { return lateness_; }

 private:
  Instant now_;
  Instant due_ = kNever;
  Duration lateness_{};
};

// Exponential backoff: `first`, doubled `times` times, but no more than `most`.
inline Duration Doubled(Duration first, int times, Duration most) {
  return std::min(first * (std::int64_t{1} << std::min(times, 20)), most);
}
}  // namespace holdfast::proxy
