#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "core/watch/watch_hub.h"
#include "proxy/barriers.h"
#include "proxy/mirror.h"

namespace holdfast::proxy {
// The proxy's watch streams. A watch begins once its caller's rights are known, its range is
// subscribed and a barrier has passed, so it starts no earlier than it would at the leader.
class Watches {
 public:
  Watches(Context& context, Uplink& uplink, Callers& callers, Barriers& barriers,
          Subscriptions& subscriptions, Mirror& mirror, Forwarder& forwarder);

  void Serve(CallPtr call);
  void Turn();

  WatchHub& hub() { return hub_; }
  [[nodiscard]] bool waiting() const { return !admissions_.empty(); }

 private:
  class Guard;
  class Permit;
  struct Admission {
    std::weak_ptr<const void> stream;  // Expires with it.
    std::shared_ptr<const Credentials> credentials;
    KeyRange named;
    bool previous = false;
    std::uint64_t barrier = 0;
    // One of these: a progress request only waits for its barrier.
    std::function<void(WatchGuard::Admission)> admitted{};
    std::function<void()> refreshed{};

    CallerPtr caller{};
    KeyRange range{};
    SubscriptionPtr subscription{};
    int setbacks = 0;
  };

  void Enqueue(Admission admission);
  // Returns whether it is over.
  bool Advance(Admission& admission);
  // A null permit means not yet.
  WatchGuard::Admission TryAdmit(Admission& admission);
  void ReportDenial(const Admission& admission);
  void ForwardFetches();

  Context& context_;
  Uplink& uplink_;
  Callers& callers_;
  Barriers& barriers_;
  Subscriptions& subscriptions_;
  Mirror& mirror_;
  Forwarder& forwarder_;
  std::map<std::string, std::size_t> open_by_user_;
  std::list<Admission> admissions_;
  std::list<CallPtr> fetches_;  // At most one for each watch.
  std::vector<CallPtr> fetching_;
  bool in_outage_ = false;
  WatchHub hub_;  // Last, as its permits refer to the rest.
};
}  // namespace holdfast::proxy
