#pragma once
#include <optional>
#include <string>

#include "core/health/failure_detector.h"

namespace holdfast {
// The changes of membership that a leader makes unasked: it gives votes to those that are ready,
// keeps --voters of them spread over the zones, replaces the dead and raises the feature level.
class Autopilot {
 public:
  struct Move {
    Membership next;
    std::string why;
    bool removal = false;
  };

  Autopilot(const Context& context, const FailureDetector& links);

  // Each heartbeat. The next move, if this member leads and one is due.
  std::optional<Move> Review();
  void NoteMade(const Move& move);

  // For the leader.
  [[nodiscard]] bool CaughtUp(MemberId id) const;

 private:
  [[nodiscard]] std::optional<Move> Promotion() const;
  [[nodiscard]] std::optional<Move> Removal() const;
  [[nodiscard]] std::optional<Move> Demotion() const;
  [[nodiscard]] std::optional<Move> Upgrade() const;
  [[nodiscard]] bool Dead(const MemberInfo& member) const;
  [[nodiscard]] std::size_t VotersIn(const std::string& zone) const;

  const Context& context_;
  const FailureDetector& links_;
  const std::size_t wanted_;  // Voters.
  // Silence counts only from here: a new leader, or one whose own links were down, has seen none.
  Instant watching_since_;
  Instant last_removal_;
};
}  // namespace holdfast
