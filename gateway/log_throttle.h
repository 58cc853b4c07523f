#pragma once
#include <cstdint>
#include <string>

#include "core/base/logger.h"
#include "core/io/loop.h"

namespace holdfast::gateway {
// Logs only a few warnings in each window of time, as a port scanner could otherwise fill the log.
class LogThrottle {
 public:
  explicit LogThrottle(Logger& log) : log_(log) {}

  void Warn(std::string line) {
    constexpr int kLines = 10;
    constexpr Duration kWindow = 10s;
    if (const Instant now = Now(); now >= window_end_) {
      if (count_ > kLines) {
        line += " (and " + std::to_string(count_ - kLines) + " earlier ones, not shown)";
      }
      window_end_ = now + kWindow;
      count_ = 0;
    }
    if (++count_ <= kLines) log_.Warn(line);
  }

 private:
  Logger& log_;
  Instant window_end_;
  std::int64_t count_ = 0;
};
}  // namespace holdfast::gateway
