#include "tests/sim/scheduler.h"

#include <fmt/core.h>

#include <cstdlib>
#include <utility>

namespace holdfast::sim {
void Scheduler::At(Instant when, std::function<void()> event) {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::uint32_t>(events_.size()));
    events_.emplace_back();
  }
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  events_[slot].swap(event);
  (when < now_ + 5ms ? soon_ : later_).push({std::max(when, now_), made_++, slot});
}

bool Scheduler::RunNext(Instant end) {
  Agenda& agenda =
      soon_.empty() || (!later_.empty() && soon_.top() > later_.top()) ? later_ : soon_;
  if (agenda.empty() || agenda.top().when > end) {
    now_ = end;
    return false;
  }
  const Appointment next = agenda.top();
  agenda.pop();
  const std::function<void()> event = std::exchange(events_[next.slot], nullptr);
  free_slots_.push_back(next.slot);
  now_ = next.when;
  event();
  return true;
}

void Scheduler::RunFor(Duration time) {
  const Instant end = now_ + time;
  while (violation_.empty() && RunNext(end)) {
  }
}

bool Scheduler::RunUntil(const std::function<bool()>& condition, Duration limit) {
  const Instant end = now_ + limit;
  while (violation_.empty()) {
    if (condition()) return true;
    if (!RunNext(end)) break;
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
