#pragma once
#include <cstdint>
#include <map>
#include <vector>

#include "core/base/instant.h"
#include "tests/sim/checks/invariants.h"
#include "tests/sim/checks/ledger.h"

namespace holdfast::sim {
// What clients were told about their leases and locks, and whether it held.
class LeaseCheck {
 public:
  // So much of a time in which nothing commits may still count against a lease: the leader's
  // 500 ms between entries, and the 250 ms and two round trips after which a commit is overdue.
  static constexpr Duration kStallAllowance = 1250ms;

  // An answered grant or renewal.
  struct Promise {
    Instant sent;
    Instant answered;
    Duration ttl;
  };
  struct Lease {
    std::vector<Promise> promises;
    Instant revoke_sent = kNever;  // Unless it was refused.
    Instant revoke_answered = kNever;
    std::int64_t revoke_revision = 0;
    Instant reported_gone = kNever;  // By the first answer that said so.
  };
  struct LockHolding {
    std::int64_t lease = 0;
    std::int64_t fencing_token = 0;
    Instant asked;  // When the read that showed it to be the holder began.
    Instant acquired;
    Instant released = kNever;
  };

  // Why the lease cannot have ended by then. One that no client knows may end at any time.
  [[nodiscard]] Problem CheckEnd(std::int64_t lease, Instant when) const;
  // Checks the answers about leases, and that each lock had one holder at a time.
  [[nodiscard]] Problem Check(const Ledger& history) const;

  std::map<std::int64_t, Lease> leases;
  std::vector<LockHolding> holdings;  // Of one lock.
  std::vector<Invariants::Interval> stalls;
  std::vector<Invariants::ClockJump> clock_jumps;

 private:
  [[nodiscard]] Problem CheckLocks() const;
};
}  // namespace holdfast::sim
