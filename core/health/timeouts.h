#pragma once
#include <string>

#include "core/base/instant.h"
#include "core/env/member_options.h"

namespace holdfast {
// Such as "1.5 ms".
std::string Milliseconds(Duration duration);

// Chooses the heartbeat interval and the election timeout: quick to widen, slow to narrow.
class Timeouts {
 public:
  static constexpr Duration kElectionFloor = 250ms;
  static constexpr Duration kElectionCeiling = 5s;

  struct Measurements {
    Duration max_voter_rtt{};  // The round trip to the farthest voter.
    // These three as a majority has them, so that one sick member cannot slow every failover.
    Duration jitter{};
    Duration sync{};
    Duration lag{};
  };

  explicit Timeouts(const TimingOptions& options);

  // For a leader, and for a member that has none.
  void Measure(Instant now, const Measurements& measured);
  // For a follower.
  void Adopt(Instant now, Duration election, Duration heartbeat, const std::string& reason);

  [[nodiscard]] Duration election() const { return election_; }
  [[nodiscard]] Duration heartbeat() const { return heartbeat_; }
  [[nodiscard]] const std::string& reason() const { return reason_; }

 private:
  void Set(Duration election);

  TimingOptions options_;
  Duration floor_;
  Duration election_{};
  Duration heartbeat_{};
  std::string reason_;
  Instant reword_at_;
  Instant updated_ = kNever;
};
}  // namespace holdfast
