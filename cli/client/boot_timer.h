#pragma once
#include <algorithm>
#include <functional>
#include <utility>

#include "core/io/loop.h"

namespace holdfast::cli {
// A Timer on BootNow(). If its time passes in a suspend, it fires within 50 ms of the resume.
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
