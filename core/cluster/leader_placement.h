#pragma once
#include <array>
#include <optional>
#include <string_view>

#include "core/health/local_health.h"

namespace holdfast {
// Decides when a leader should make way, and for whom. A half-working leader is worse than a dead
// one, but each hand-over is a hiccup, so a reason must be clear and must last.
class LeaderPlacement {
 public:
  LeaderPlacement(Context& context, const FailureDetector& links, LocalHealth& vitals)
      : context_(context), links_(links), vitals_(vitals) {}

  // Each heartbeat, after LocalHealth::Review.
  void Review();

 private:
  struct Rival {
    const MemberInfo* member;
    const peer::Condition* condition;
  };
  struct Reason;
  static constexpr std::size_t kReasons = 6;

  [[nodiscard]] std::optional<Rival> BestRival(const Reason& reason) const;

  Context& context_;
  const FailureDetector& links_;
  LocalHealth& vitals_;
  std::array<std::optional<Instant>, kReasons> since_;
};
}  // namespace holdfast
