#include "core/health/timeouts.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {
constexpr Duration kNarrowingTime = 10s;  // To close about two thirds of the gap.
}  // namespace

std::string Milliseconds(Duration duration) {
  return fmt::format("{:.{}f} ms", static_cast<double>(duration.count()) / 1000,
                     duration < 10ms ? 1 : 0);
}

Timeouts::Timeouts(const TimingOptions& options)
    : options_(options),
      floor_(std::max(options.election_floor > 0s ? options.election_floor : kElectionFloor,
                      3 * options.heartbeat_floor)),
      reason_(options.fixed ? "fixed by --fixed-timeouts" : "nothing has been measured yet") {
  Set(floor_);
}

void Timeouts::Set(Duration election) {
  election_ = election;
  heartbeat_ = options_.fixed && options_.heartbeat_floor > 0s
                   ? options_.heartbeat_floor
                   : std::max(std::min<Duration>(election / 5, 100ms), options_.heartbeat_floor);
}

void Timeouts::Measure(Instant now, const Measurements& measured) {
  if (options_.fixed) return;
  const Duration needed = 150ms + 3 * measured.max_voter_rtt + 4 * measured.jitter +
                          2 * measured.sync + 2 * measured.lag;
  const Duration target = std::max(floor_, std::min(needed, kElectionCeiling));
  const Duration passed =
      std::min(now - std::min(now, std::exchange(updated_, now)), kNarrowingTime);
  const Duration excess = election_ - target;
  Set(excess < 1ms ? target : election_ - excess * passed.count() / kNarrowingTime.count());
  const std::string_view cause = election_ > target + target / 10 ? "narrowing after a slow spell"
                                 : needed <= floor_               ? "at the floor"
                                 : needed > target                ? "at the ceiling"
                                                                  : "following the measurements";
  // Wording it for every heartbeat would be a twentieth of what an idle leader costs.
  if (now < reword_at_ && reason_.starts_with(cause)) return;
  reword_at_ = now + 1s;
  reason_ = fmt::format("{}: round trip {}, jitter {}, sync {}, scheduling delay {}", cause,
                        Milliseconds(measured.max_voter_rtt), Milliseconds(measured.jitter),
                        Milliseconds(measured.sync), Milliseconds(measured.lag));
}

void Timeouts::Adopt(Instant now, Duration election, Duration heartbeat,
                     const std::string& reason) {
  if (options_.fixed) return;
  updated_ = now;
  election_ = std::clamp<Duration>(election, floor_, std::max<Duration>(floor_, 60s));
  heartbeat_ = std::clamp<Duration>(heartbeat, 1ms, std::max<Duration>(election_, 1ms));
  reason_ = reason;
}
}  // namespace holdfast
