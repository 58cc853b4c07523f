#pragma once
#include <chrono>

namespace holdfast {
using namespace std::chrono_literals;

// Microseconds, so that etcd's longest lease (9e9 s) fits with room to spare.
using Duration = std::chrono::microseconds;

// A reading of this process's monotonic clock. It means nothing to another process.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
constexpr Instant kNever = Instant::max();

// A reading of a clock that, unlike that one, runs on while the host is suspended.
struct BootClock {
  using duration = Duration;
};
using BootTime = std::chrono::time_point<BootClock, Duration>;

// A reading of the replicated clock, on which leases, sessions and tokens expire. The leader stamps
// it on every log entry. It starts at zero, never goes back along the log, and stands still while
// there is no leader.
struct ClusterClock {
  using duration = Duration;
};
using ClusterTime = std::chrono::time_point<ClusterClock, Duration>;
}  // namespace holdfast
