#pragma once
#include <map>

#include "core/base/instant.h"

namespace holdfast {
// Says when to send a ReadIndex request ahead of the reads that have a max_stale, so that they need
// not wait for one. It decides only how quick those reads are, never what they may return.
//
// Requests go three to a bound while readers are expected back, which is for twice as long as they
// have lately stayed away. So one read causes none, and a busy reader that stops causes few more.
class RefreshSchedule {
 public:
  static constexpr Duration kShortestPeriod = 10ms;
  // Reads that are further apart than this are not one reader's.
  static constexpr Duration kLongestGap = 2min;

  void OnRead(Instant now, Duration max_stale);
  // A ReadIndex request has left, for whatever reason.
  void OnRequest(Instant now) { requested_ = now; }
  // When the next should leave; kNever if no reader is expected by then.
  [[nodiscard]] Instant Due(Instant now) const;

 private:
  struct Readers {
    Duration max_stale;  // The tightest.
    Instant last_read;
    Duration gap{};  // About the longest between reads, lately.
    Instant gap_seen{};
  };

  // By the power of two of their bounds, so that a passing reader's tight bound does not outlast
  // it.
  std::map<int, Readers> readers_;
  Instant requested_ = Instant::min();
};
}  // namespace holdfast
