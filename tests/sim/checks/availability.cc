#include "tests/sim/checks/availability.h"

#include <algorithm>

namespace holdfast::sim {
Availability Measure(const std::vector<Operation>& operations, Instant from, Instant to) {
  std::vector<Instant> acknowledged = {from, to};
  std::vector<Duration> times;
  std::size_t sent = 0;
  for (const Operation& op : operations) {
    if (op.read_only) continue;
    const bool done = op.end == Operation::End::kDone;
    if (done && op.ended > from && op.ended < to) acknowledged.push_back(op.ended);
    if (op.began < from || op.began >= to) continue;
    ++sent;
    if (done) times.push_back(op.ended - op.began);
  }
  std::ranges::sort(acknowledged);
  std::ranges::sort(times);
  Availability figures;
  for (std::size_t i = 1; i < acknowledged.size(); ++i) {
    const Duration gap = acknowledged[i] - acknowledged[i - 1];
    figures.longest_outage = std::max(figures.longest_outage, gap);
    if (gap > 250ms) figures.unavailable_share += std::chrono::duration<double>(gap) / (to - from);
  }
  figures.failed_share = 1 - static_cast<double>(times.size()) / static_cast<double>(sent);
  if (!times.empty()) figures.median = times[times.size() / 2];
  return figures;
}
}  // namespace holdfast::sim
