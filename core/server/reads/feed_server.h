#pragma once
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/api/service.h"
#include "core/feed/server.h"
#include "core/server/reads/reader_view.h"

namespace holdfast {
// A member's end of its proxies' feeds. It wants a Turn at the end of each of its Reader's.
class FeedServer final : private feed::Host {
 public:
  // Forwarded calls go to `service`.
  FeedServer(ReaderView& member, Service& service) : member_(member), server_(*this, service) {}

  // Takes kFeed, kSurvey and kRelay, from anybody. It checks the credentials that they carry.
  void Serve(CallPtr call);
  Instant Turn(Instant now);

  // These are feed::Server's.
  void Dispatch() { server_.Dispatch(); }
  void Compacted() { server_.SubscriptionsChanged(); }
  void AccessChanged() { server_.AccessChanged(); }
  void HistoryReplaced() { server_.HistoryReplaced(); }
  void EndAll(const Error& error) { server_.EndAll(error); }
  void Describe(holdfastpb::DescribeResponse& out) const { server_.Describe(out); }
  [[nodiscard]] std::size_t feeds() const { return server_.size(); }

 private:
  [[nodiscard]] const History& history() const override { return member_.version.keys; }
  [[nodiscard]] LogIndex applied() const override { return member_.version.applied; }
  // A member that has had no leader since it started cannot tell, so it gives the clock's reading,
  // which is the host's uptime.
  [[nodiscard]] Duration out_of_touch() const override { return member_.now - last_led_; }
  const holdfastpb::FeedState& state() override;
  [[nodiscard]] const std::shared_ptr<const std::string>& trust() const override {
    return member_.version.facts->trust;
  }
  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Identified)> done) override;
  std::shared_ptr<const feed::RangeSubscription> Subscribe(
      const KeyRange& range, bool previous, const feed::KnownCaller* caller) override;
  void ReadIndex(std::function<void(const Status&)> done) override {
    member_.ReadIndex(std::move(done));
  }
  void Wake() override { member_.Wake(); }
  UsageMeter& meter() override { return member_.meter; }

  void Survey(Call& call);

  ReaderView& member_;
  holdfastpb::FeedState state_;
  std::shared_ptr<const MemberFacts> facts_;  // Those that `state_` was made from.
  Instant last_led_;
  Instant next_invitation_;
  feed::Server server_;
};
}  // namespace holdfast
