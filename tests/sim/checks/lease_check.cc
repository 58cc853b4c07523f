#include "tests/sim/checks/lease_check.h"

#include <fmt/core.h>

#include <algorithm>

namespace holdfast::sim {
Problem LeaseCheck::CheckEnd(std::int64_t id, Instant when) const {
  const auto found = leases.find(id);
  if (found == leases.end() || found->second.revoke_sent <= when) return std::nullopt;
  for (const Promise& promise : found->second.promises) {
    Duration jumped{};
    for (const Invariants::ClockJump& jump : clock_jumps) {
      if (jump.when >= promise.sent && jump.when <= when) jumped += jump.forward;
    }
    Duration stalled{};
    for (const Invariants::Interval& stall : stalls) {
      const Duration overlap = std::min(stall.to, when) - std::max(stall.from, promise.sent);
      stalled += std::max(overlap - kStallAllowance, Duration());
    }
    if (when + jumped < promise.answered + promise.ttl) {
      return fmt::format("lease {} ended early: {} ms after an answer that gave it {} ms", id,
                         (when - promise.answered) / 1ms, promise.ttl / 1ms);
    }
    if (when + jumped - stalled < promise.sent + promise.ttl) {
      return fmt::format("lease {} ran out while nothing could commit: {} ms of its last {}", id,
                         stalled / 1ms, (when - promise.sent) / 1ms);
    }
  }
  return std::nullopt;
}

Problem LeaseCheck::CheckLocks() const {
  for (const LockHolding& earlier : holdings) {
    for (const LockHolding& later : holdings) {
      if (&earlier == &later || later.fencing_token < earlier.fencing_token) continue;
      if (later.fencing_token == earlier.fencing_token || later.acquired < earlier.asked)
        return fmt::format("fencing token {} is not above the last", earlier.fencing_token);
      if (earlier.released <= later.acquired) continue;
      if (const Problem alive = CheckEnd(earlier.lease, later.acquired))
        return "a lock has two holders, as " + *alive;
    }
  }
  return std::nullopt;
}

Problem LeaseCheck::Check(const Ledger& history) const {
  for (const auto& [id, lease] : leases) {
    if (lease.reported_gone != kNever) {
      if (Problem problem = CheckEnd(id, lease.reported_gone)) return problem;
    }
    if (lease.revoke_answered == kNever) continue;
    if (std::ranges::any_of(lease.promises, [answered = lease.revoke_answered](const Promise& p) {
          return p.sent > answered;
        })) {
      return fmt::format("lease {} was renewed after its revoke", id);
    }
    if (std::ranges::count(history.Range({}, lease.revoke_revision), id, &Version::lease) > 0)
      return fmt::format("a key outlived the revoke of lease {}", id);
  }
  return CheckLocks();
}
}  // namespace holdfast::sim
