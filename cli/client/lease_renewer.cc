#include "cli/client/lease_renewer.h"

#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"

namespace holdfast::cli {
LeaseRenewer::LeaseRenewer(Session& session, std::int64_t lease, Duration ttl,
                           std::function<void(BootTime)> on_renewal,
                           std::function<void(const Error&)> on_failure)
    : session_(session),
      lease_(lease),
      ttl_(ttl),
      on_renewal_(std::move(on_renewal)),
      on_failure_(std::move(on_failure)),
      timer_(session.loop, [this] { Renew(); }) {
  timer_.Set(BootNow() + ttl_ / 3);
}

void LeaseRenewer::Renew() {
  etcdserverpb::LeaseKeepAliveRequest request;
  request.set_id(lease_);
  const BootTime sent = BootNow();
  const auto on_message = [this, sent](std::string_view message) {
    etcdserverpb::LeaseKeepAliveResponse response;
    const bool alive = ParseMessage(message, response).ok() && response.ttl() > 0;
    call_.reset();
    if (!alive) return on_failure_(errors::kLeaseNotFound.Because("it expired or was revoked"));
    timer_.Set(sent + ttl_ / 3);
    on_renewal_(sent + response.ttl() * 1s);
  };
  const auto on_end = [this](const Status& status) {
    if (!status.ok() && !IsOutage(status.error())) return on_failure_(status.error());
    timer_.Set(BootNow() + kRetryPause);
  };
  // Short enough to leave time for other endpoints.
  const Duration timeout = std::min<Duration>(ttl_ / 5, 5s);
  call_ = session_.client.Start(Method::kLeaseKeepAlive, request.SerializeAsString(), timeout,
                                {on_message, on_end});
}
}  // namespace holdfast::cli
