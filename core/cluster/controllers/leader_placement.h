#pragma once
#include <array>
#include <optional>
#include <string_view>

#include "core/cluster/cluster_view.h"

namespace holdfast {
// Decides when a leader should transfer the leadership, and to whom. A half-working leader is worse
// than a dead one, but each transfer pauses writes, so a reason must be clear and must last.
class LeaderPlacement {
 public:
  struct Transfer {
    MemberId to{};
    std::string_view why;
    bool our_fault = false;  // This member should hold back from leading for a while.
  };

  // Each heartbeat, on the leader.
  std::optional<Transfer> Tick(const ClusterView& cluster);

 private:
  static constexpr std::size_t kReasons = 6;

  std::array<std::optional<Instant>, kReasons> since_;  // For how long each reason has held.
};
}  // namespace holdfast
