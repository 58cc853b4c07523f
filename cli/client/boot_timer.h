#pragma once
#include <algorithm>
#include <chrono>
#include <ctime>
#include <functional>
#include <utility>

#include "core/io/loop.h"

namespace holdfast::cli {
// Unlike Now(), this clock runs on while the host is suspended, as a lease does.
struct BootClock {
  using duration = Duration;
};
using BootTime = std::chrono::time_point<BootClock, Duration>;

inline BootTime BootNow() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return BootTime(now.tv_sec * 1s + std::chrono::floor<Duration>(now.tv_nsec * 1ns));
}

// A Timer on that clock. If its time passes in a suspend, it fires within 50 ms of the resume.
class BootTimer {
 public:
  BootTimer(Loop& loop, std::function<void()> fire, std::function<BootTime()> clock = BootNow)
      : fire_(std::move(fire)),
        clock_(std::move(clock)),
        timer_(loop, [this] { clock_() >= when_ ? fire_() : Set(when_); }) {}

  void Set(BootTime when) {
    when_ = when;
    timer_.Set(Now() + std::min<Duration>(when - clock_(), 50ms));
  }

 private:
  std::function<void()> fire_;
  std::function<BootTime()> clock_;
  BootTime when_;
  Timer timer_;
};
}  // namespace holdfast::cli
