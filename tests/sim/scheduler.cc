#include "tests/sim/scheduler.h"

#include <fmt/core.h>

#include <cstdlib>

namespace holdfast::sim {
void Scheduler::At(Instant when, std::function<void()> event) {
  events_.emplace(std::max(when, now_), std::move(event));
}

void Scheduler::RunFor(Duration time) {
  RunUntil([] { return false; }, time);
}

bool Scheduler::RunUntil(const std::function<bool()>& condition, Duration limit) {
  const Instant end = now_ + limit;
  while (violation_.empty()) {
    if (condition()) return true;
    if (events_.empty() || events_.begin()->first > end) {
      now_ = end;
      break;
    }
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  return false;
}

void Scheduler::Trace(const std::string& line) {
  static const bool kPrint = std::getenv("HOLDFAST_SIM_TRACE") != nullptr;
  const double seconds = std::chrono::duration<double>(now_ - Instant(1000s)).count();
  trace_.push_back(fmt::format("{:10.4f} {}\n", seconds, line));
  if (kPrint) fmt::print("{}", trace_.back());
  if (trace_.size() > 40) trace_.pop_front();
}

void Scheduler::Violation(const std::string& what) {
  if (!violation_.empty()) return;
  Trace("VIOLATION: " + what);
  violation_ = what;
}

std::string Scheduler::RecentTrace() const {
  std::string all;
  for (const std::string& line : trace_) all += line;
  return all;
}
}  // namespace holdfast::sim
