#pragma once
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/api/service.h"
#include "core/auth/rate_limit.h"
#include "core/feed/server.h"
#include "core/server/base/consensus.h"
#include "core/server/streams/live_view.h"

namespace holdfast {
// A member's end of its proxies' feeds. It wants a Turn at the end of each of the member's.
class FeedServer final : private feed::Host {
 public:
  // Forwarded calls go to `member`. The constructor calls only view.history().
  FeedServer(LiveView& view, Service& member, Consensus& consensus, std::size_t max_request_bytes);

  // Takes kFeed, kSurvey, kRelay and kFetch, from anybody. It checks the credentials that they
  // carry.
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
  [[nodiscard]] const History& history() const override { return view_.history(); }
  [[nodiscard]] LogIndex applied() const override { return consensus_.status().applied; }
  // A member that has had no leader since it started cannot tell, so it gives the clock's reading,
  // which is the host's uptime.
  [[nodiscard]] Duration out_of_touch() const override { return now_ - last_led_; }
  const holdfastpb::FeedState& state() override;
  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Identified)> done) override;
  std::shared_ptr<const feed::RangeSubscription> Subscribe(
      const KeyRange& range, bool previous, const feed::KnownCaller* caller) override;
  void ReadIndex(std::function<void(const Status&)> done) override {
    consensus_.ReadIndex(std::move(done));
  }
  void Wake() override { consensus_.Wake(); }

  void ReadMembers();
  void Survey(Call& call);

  LiveView& view_;
  Consensus& consensus_;
  holdfastpb::FeedState state_;
  // By user. Any caller can fetch pages of keys, so --rate limits those as it does other reads.
  std::map<std::string, RateLimit> fetch_rates_;
  std::string zone_;
  Instant now_;
  Instant last_led_;
  Instant next_members_;
  Instant next_invitation_;
  feed::Server server_;
};
}  // namespace holdfast
