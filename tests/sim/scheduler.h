#pragma once
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "core/base/instant.h"
#include "core/base/random.h"

namespace holdfast::sim {
// Made-up time, and the one source of chance. The same seed gives the same run.
class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed) : random(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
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

  Random random;

 private:
  Instant now_{1000s};
  std::multimap<Instant, std::function<void()>> events_;
  std::deque<std::string> trace_;
  std::string violation_;
};
}  // namespace holdfast::sim
