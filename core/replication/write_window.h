#pragma once
#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/base/instant.h"

namespace holdfast {
// How much a member may have on its way through the log: about what the cluster has applied of it
// in the last horizon. A write that is let in then commits in about that time, however slow the
// disks or the links are and however many more wait, and so does a renewal that follows it. While
// writes take less, the window grows with every round trip.
class WriteWindow {
 public:
  static constexpr std::size_t kLeastBytes = 512 << 10;
  static constexpr std::size_t kBytesPerWrite = 256;  // What each counts for, beside its size.

  explicit WriteWindow(Duration horizon) : horizon_(horizon) {}

  // Once a turn.
  void SetTime(Instant now) {
    const Duration passed = std::min(now - std::exchange(now_, now), horizon_);
    earned_ -= earned_ * Ratio(passed, horizon_);
  }

  // Writes are applied in batches. A slow one must not earn room for a larger one.
  void OnApplied(std::size_t bytes, Instant admitted) {
    const Duration took = std::max(now_ - admitted, horizon_);
    earned_ += static_cast<double>(bytes + kBytesPerWrite) * Ratio(horizon_, took);
    served_ += std::min(now_ - std::max(admitted, std::exchange(last_applied_, now_)), kLongestGap);
  }

  [[nodiscard]] bool HasRoomBeside(std::size_t writes, std::size_t bytes) const {
    return bytes + writes * kBytesPerWrite < kLeastBytes + static_cast<std::size_t>(earned_);
  }

  // A clock that runs only while writes are being applied, so that an election is not overload.
  [[nodiscard]] Duration served() const { return served_; }

 private:
  static constexpr Duration kLongestGap = 1s;  // The most that a standstill adds to served().

  static double Ratio(Duration part, Duration whole) {
    return static_cast<double>(part.count()) / static_cast<double>(whole.count());
  }

  Duration horizon_;
  Instant now_;
  Instant last_applied_;
  Duration served_{};
  double earned_ = 0;
};
}  // namespace holdfast
