#pragma once
#include <cstdint>
#include <deque>

#include "core/freshness/refresh_schedule.h"
#include "proxy/upstream/upstream_connection.h"

namespace holdfast::proxy {
// Batches ReadIndex requests (thesis, 6.4): each is shared by all who asked before it left. They
// are numbered, and one that passes stands for all before it, so one that fails or is lost is
// simply followed by another.
class ReadIndexBatcher {
 public:
  ReadIndexBatcher(const Env& env, UpstreamConnection& upstream) : env_(env), upstream_(upstream) {}

  // Returns the number of a request that has not left yet. One that has might miss a write that was
  // acknowledged before this call.
  std::uint64_t Ask();
  // Whether the proxy's copy holds every write that was acknowledged before that Ask.
  [[nodiscard]] bool Passed(std::uint64_t number) const { return passed_ >= number; }
  [[nodiscard]] bool waiting() const { return !Passed(wanted_); }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }

  // The time since the last request that has passed was sent, by a fresh reading of the clock.
  // Duration::max() if there is none.
  [[nodiscard]] Duration Age() const;
  // Has requests sent ahead of the next such reads.
  void OnBoundedRead(Duration max_stale) { refreshes_.OnRead(env_.now(), max_stale); }

  void OnAnswer(std::uint64_t passed, std::uint64_t failed);
  void OnLost();
  void OnReset() { current_at_ = BootTime::min(); }
  void Turn();

 private:
  const Env& env_;
  UpstreamConnection& upstream_;
  std::uint64_t wanted_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t settled_ = 0;  // Passed, failed or lost.
  std::uint64_t passed_ = 0;
  Instant sent_at_;
  Instant retry_at_;
  std::deque<BootTime> unsettled_;  // When each request after `settled_` was sent.
  BootTime current_at_ = BootTime::min();
  RefreshSchedule refreshes_;
};
}  // namespace holdfast::proxy
