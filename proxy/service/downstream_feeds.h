#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <memory>

#include "core/feed/server.h"
#include "proxy/cache/subscriptions.h"
#include "proxy/upstream/read_index_batcher.h"

namespace holdfast::proxy {
// Serves feeds to proxies below this one. Their subscriptions and ReadIndex requests are shared
// with each other and with this proxy's own, and their writes keep their own sessions.
class DownstreamFeeds final : private feed::Host {
 public:
  // Forwarded calls go to `proxy`.
  DownstreamFeeds(const Env& env, UpstreamConnection& upstream, Callers& callers,
                  ReadIndexBatcher& read_index, Subscriptions& subscriptions, Service& proxy);

  // Takes kSurvey, kFeed and kRelay.
  void Accept(CallPtr call);
  void Turn();
  feed::Server& server() { return server_; }

 private:
  struct UnidentifiedCaller {
    CallerPtr caller;
    std::function<void(Identified)> done;
  };
  struct Waiter {
    std::uint64_t read_index;
    std::function<void(const Status&)> done;
  };

  [[nodiscard]] const History& history() const override { return subscriptions_.history(); }
  [[nodiscard]] LogIndex applied() const override { return upstream_.applied(); }
  const holdfastpb::FeedState& state() override;
  [[nodiscard]] const std::shared_ptr<const std::string>& trust() const override {
    return upstream_.trust();
  }
  [[nodiscard]] Duration out_of_touch() const override { return upstream_.staleness(); }
  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Identified)> done) override;
  std::shared_ptr<const feed::RangeSubscription> Subscribe(
      const KeyRange& range, bool previous, const feed::KnownCaller* caller) override;
  void ReadIndex(std::function<void(const Status&)> done) override;
  void Wake() override { env_.wake(); }
  UsageMeter& meter() override { return *env_.meter; }

  const Env& env_;
  UpstreamConnection& upstream_;
  Callers& callers_;
  ReadIndexBatcher& read_index_;
  Subscriptions& subscriptions_;
  holdfastpb::FeedState state_;
  std::list<UnidentifiedCaller> unidentified_;
  std::list<Waiter> waiters_;
  feed::Server server_;
};
}  // namespace holdfast::proxy
