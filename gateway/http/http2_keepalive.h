#pragma once
#include <cstdint>
#include <utility>

#include "gateway/common/options.h"

namespace holdfast::gateway {
// gRPC's keepalive on the server's side of one connection: when to ping a silent client, when to
// give it up, and whether it pings too often.
class Http2Keepalive {
 public:
  enum class Action : std::uint8_t { kNone, kPing, kClose };

  Http2Keepalive(const GatewayOptions& options, Instant now) : options_(options) { OnInput(now); }

  void OnInput(Instant now) {
    const bool enabled = options_.keepalive_interval > 0s && options_.keepalive_timeout > 0s;
    due_ = enabled ? now + options_.keepalive_interval : kNever;
    pinged_ = false;
  }
  // Clients ping to measure the bandwidth, so a ping that follows an answer is never early.
  void OnAnswerSent() { answered_ = true; }
  // Returns false at the third early ping.
  bool OnPing(Instant now) {
    const bool early = now < std::exchange(next_ping_allowed_, now + options_.keepalive_min_time);
    early_pings_ = std::exchange(answered_, false) ? 0 : early_pings_ + (early ? 1 : 0);
    return early_pings_ < 3;
  }

  [[nodiscard]] Instant due() const { return due_; }
  Action OnTimer(Instant now) {
    if (now < due_) return Action::kNone;
    due_ = now + options_.keepalive_timeout;
    return std::exchange(pinged_, true) ? Action::kClose : Action::kPing;
  }

 private:
  const GatewayOptions& options_;
  Instant due_;
  Instant next_ping_allowed_;
  int early_pings_ = 0;
  bool pinged_ = false;
  bool answered_ = false;
};
}  // namespace holdfast::gateway
