#pragma once
#include <vector>

#include "core/base/instant.h"
#include "tests/sim/checks/operation.h"

namespace holdfast::sim {
// Figures over the writes that began in a window.
struct Availability {
  Duration longest_outage{};     // With no write acknowledged anywhere.
  double unavailable_share = 0;  // The part of the time in outages of over 250 ms.
  double failed_share = 0;
  Duration median{};
};
Availability Measure(const std::vector<Operation>& operations, Instant from, Instant to);
}  // namespace holdfast::sim
