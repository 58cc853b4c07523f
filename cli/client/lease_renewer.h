#pragma once
#include <functional>
#include <memory>

#include "cli/client/boot_timer.h"
#include "cli/client/invocation.h"

namespace holdfast::cli {
// Renews a lease three times in each TTL, at whichever endpoint answers.
class LeaseRenewer {
 public:
  // `on_renewal` is told until when, by this host's clock, the lease is sure to last. `on_failure`
  // is the last call: the lease is gone, or may not be renewed. It never gives up on an outage.
  LeaseRenewer(Session& session, std::int64_t lease, Duration ttl,
               std::function<void(BootTime)> on_renewal,
               std::function<void(const Error&)> on_failure);

 private:
  void Renew();

  Session& session_;
  std::int64_t lease_;
  Duration ttl_;
  std::function<void(BootTime)> on_renewal_;
  std::function<void(const Error&)> on_failure_;
  std::unique_ptr<client::Client::Pending> call_;
  BootTimer timer_;
};
}  // namespace holdfast::cli
