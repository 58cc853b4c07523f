#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "core/watch/watch_hub.h"
#include "proxy/cache/range_cache.h"
#include "proxy/upstream/read_index_batcher.h"

namespace holdfast::proxy {
// The proxy's watch streams. A watch begins once its caller's rights are known, its range is
// subscribed and a ReadIndex has passed, so it starts no earlier than it would at the leader.
class WatchServer {
 public:
  WatchServer(const Env& env, UpstreamConnection& upstream, Callers& callers,
              ReadIndexBatcher& read_index, Subscriptions& subscriptions, RangeCache& cache,
              Forwarder& forwarder);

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
    std::uint64_t read_index = 0;
    // One of these: a progress request only waits for its ReadIndex.
    std::function<void(WatchGuard::Admission)> admitted{};
    std::function<void()> refreshed{};

    CallerPtr caller{};
    KeyRange range{};
    SubscriptionPtr subscription{};
    int failures = 0;
  };

  void Enqueue(Admission admission);
  // Returns whether it is over.
  bool Advance(Admission& admission);
  // A null permit means not yet.
  WatchGuard::Admission TryAdmit(Admission& admission);
  void ReportDenial(const Admission& admission);
  void ForwardFetches();

  const Env& env_;
  UpstreamConnection& upstream_;
  Callers& callers_;
  ReadIndexBatcher& read_index_;
  Subscriptions& subscriptions_;
  RangeCache& cache_;
  Forwarder& forwarder_;
  std::list<Admission> admissions_;
  std::list<CallPtr> fetches_;  // At most one for each watch.
  std::vector<CallPtr> fetching_;
  bool in_outage_ = false;
  WatchHub hub_;  // Last, as its permits refer to the rest.
};
}  // namespace holdfast::proxy
