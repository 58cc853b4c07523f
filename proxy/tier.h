#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <memory>

#include "core/feed/server.h"
#include "proxy/barriers.h"
#include "proxy/subscriptions.h"

namespace holdfast::proxy {
// Serves feeds to proxies below this one. Their subscriptions and barriers are shared with each
// other and with this proxy's own, and their writes keep their own sessions.
class Tier final : private feed::Host {
 public:
  // Forwarded calls go to `proxy`.
  Tier(Context& context, Uplink& uplink, Callers& callers, Barriers& barriers,
       Subscriptions& subscriptions, Service& proxy);

  // Takes kSurvey, kFeed and kRelay.
  void Accept(CallPtr call);
  void Turn();
  feed::Server& server() { return server_; }

 private:
  struct Stranger {
    CallerPtr caller;
    std::function<void(Identified)> done;
  };
  struct Waiter {
    std::uint64_t barrier;
    std::function<void(const Status&)> done;
  };

  void Serve(CallPtr call) override { proxy_.Serve(std::move(call)); }
  [[nodiscard]] const History& history() const override { return subscriptions_.history(); }
  [[nodiscard]] LogIndex applied() const override { return uplink_.applied(); }
  const feed::HostState& state() override;
  [[nodiscard]] Duration out_of_touch() const override { return uplink_.staleness(); }
  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Identified)> done) override;
  std::unique_ptr<feed::Hold> Keep(const KeyRange& range, bool previous,
                                   const feed::KnownCaller* caller) override;
  void Barrier(std::function<void(const Status&)> done) override;
  void Wake() override { context_.world.wake(); }

  Context& context_;
  Uplink& uplink_;
  Callers& callers_;
  Barriers& barriers_;
  Subscriptions& subscriptions_;
  Service& proxy_;
  feed::HostState state_;
  std::list<Stranger> strangers_;
  std::list<Waiter> waiters_;
  feed::Server server_;
};
}  // namespace holdfast::proxy
