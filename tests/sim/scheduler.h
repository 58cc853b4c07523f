#pragma once
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <queue>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/instant.h"
#include "core/base/random.h"

namespace holdfast::sim {
using Counts = std::map<std::string_view, std::uint64_t>;

// Simulated time, and the one source of chance. The same seed gives the same run.
class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed) : random(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
  // Since 1970. A run begins in 2026, and hosts' wall clocks agree unless a test sets them off.
  [[nodiscard]] Duration wall_time() const {
    return std::chrono::days(20'600) + now_.time_since_epoch();
  }
  void At(Instant when, std::function<void()> event);
  void After(Duration delay, std::function<void()> event) { At(now_ + delay, std::move(event)); }
  // Both stop early at the first violation.
  void RunFor(Duration time);
  bool RunUntil(const std::function<bool()>& condition, Duration limit);

  // Kept for the report of a failure, and printed at once if HOLDFAST_SIM_TRACE is set.
  void Trace(const std::string& line);
  // Only the first counts.
  void Violation(const std::string& what);
  // Empty while all is well.
  [[nodiscard]] const std::string& violation() const { return violation_; }
  [[nodiscard]] std::string RecentTrace() const;
  // Counts an operation or a fault that took effect. `kind` is a literal.
  void Count(std::string_view kind) { ++counts_[kind]; }
  [[nodiscard]] const Counts& counts() const { return counts_; }

  Random random;

 private:
  struct Appointment {
    Instant when;
    std::uint32_t number;  // Events of the same instant run in the order of their making.
    std::uint32_t slot;    // In `events_`.

    bool operator>(const Appointment& other) const {
      return when != other.when ? when > other.when : number > other.number;
    }
  };
  using Agenda = std::priority_queue<Appointment, std::vector<Appointment>, std::greater<>>;

  // False, with the time moved on to `end`, if none is due by then.
  bool RunNext(Instant end);

  Instant now_{1000s};
  // Most events are due at once, and need not sift past the hundreds of timeouts that are far off.
  Agenda soon_;
  Agenda later_;
  std::uint32_t made_ = 0;
  std::vector<std::function<void()>> events_;
  std::vector<std::uint32_t> free_slots_;
  std::deque<std::string> trace_;
  std::string violation_;
  Counts counts_;
};
}  // namespace holdfast::sim
