#pragma once
#include <functional>
#include <memory>

#include "cli/client/invocation.h"
#include "core/api/etcd/watch.pb.h"

// The two things that a command keeps up for long. Both carry on at another endpoint when theirs
// fails, and call back from the loop.
namespace holdfast::cli {
// A watch that misses and repeats nothing.
class Follower {
 public:
  // `on_failure` is the last call: the watch was refused or compacted, or never began.
  Follower(Session& session, etcdserverpb::WatchCreateRequest request,
           std::function<void(const etcdserverpb::WatchResponse&)> on_events,
           std::function<void(const Error&)> on_failure);

 private:
  void Open();
  void OnMessage(std::string_view message);
  void OnEnd(const Error& cause);

  Session& session_;
  etcdserverpb::WatchCreateRequest request_;
  std::function<void(const etcdserverpb::WatchResponse&)> on_events_;
  std::function<void(const Error&)> on_failure_;
  std::unique_ptr<client::Client::Pending> call_;
  Timer retry_;
  bool began_ = false;
  bool live_ = false;
};

// Renews a lease three times in each of its lifetimes.
class Renewer {
 public:
  // `on_renewal` is told until when, by this host's clock, the lease is sure to last. `on_failure`
  // is the last call: the lease is gone, or may not be renewed. It never gives up on an outage.
  Renewer(Session& session, std::int64_t lease, Duration ttl,
          std::function<void(Instant)> on_renewal, std::function<void(const Error&)> on_failure);

 private:
  void Renew();

  Session& session_;
  std::int64_t lease_;
  Duration ttl_;
  std::function<void(Instant)> on_renewal_;
  std::function<void(const Error&)> on_failure_;
  std::unique_ptr<client::Client::Pending> call_;
  Timer timer_;
};

// Whether trying again, here or elsewhere, may work.
bool IsOutage(const Error& error);
constexpr Duration kRetryPause = 100ms;
}  // namespace holdfast::cli
