#pragma once
#include <cstdint>
#include <limits>

#include "core/base/instant.h"

namespace holdfast::cli::bench {
constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

// How much load a phase sends, and how fast. It ends at the first of its two limits.
struct LoadLimits {
  std::int64_t in_flight = 1;  // At most. With none, the phase only lets its time pass.
  std::int64_t requests = kUnlimited;
  Duration duration = Duration::max();
  std::int64_t rate = 0;  // A second. With none, each answer frees the next request.
};

// Says when each request is due. At a fixed rate that does not depend on the answers, so a server
// that stalls is charged for every request that it kept from leaving.
class Schedule {
 public:
  Schedule(const LoadLimits& load, Instant start)
      : load_(load),
        start_(start),
        end_(load.duration == Duration::max() ? kNever : start + load.duration) {}

  // When the next request should leave, which may be long ago; kNever after the last.
  [[nodiscard]] Instant Due(Instant now) const {
    if (sent_ >= load_.requests) return kNever;
    const Instant due = load_.rate == 0 ? now : start_ + Duration(1s) * sent_ / load_.rate;
    return due < end_ ? due : kNever;
  }
  void Advance() { ++sent_; }

  [[nodiscard]] Instant start() const { return start_; }
  [[nodiscard]] Instant end() const { return end_; }

 private:
  LoadLimits load_;
  Instant start_;
  Instant end_;
  std::int64_t sent_ = 0;
};
}  // namespace holdfast::cli::bench
