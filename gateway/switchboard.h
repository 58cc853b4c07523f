#pragma once
#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "gateway/http/link.h"
#include "gateway/router.h"
#include "gateway/throttle.h"
#include "tls/context.h"

namespace holdfast::gateway {
// The client connections of one thread. It closes those whose certificates have been revoked.
class Switchboard final : private Link::Owner {
 public:
  // `tls` may be null. `on_closed` runs once for each connection that it was given.
  Switchboard(const Backend& backend, Logger& log, std::shared_ptr<const tls::Context> tls,
              std::function<void()> on_closed);

  // `port` must outlive it.
  void Take(const Port& port, std::unique_ptr<Connection> connection);
  // See Gateway::Drain.
  void Drain(std::function<void()> done);

 private:
  std::unique_ptr<Responder> Route(Exchange& exchange, const Port& port) override;
  void OnOpen(Link& link) override;
  void OnClosed(Link& link, const Error& why) override;

  void Remove(const Link& link);
  void CheckTrust();
  void Recheck(Link& link);
  void CheckDrained();

  const Backend backend_;
  const std::shared_ptr<const tls::Context> tls_;
  const std::function<void()> on_closed_;
  Throttle warnings_;
  Router router_;
  absl::flat_hash_map<const Link*, std::unique_ptr<Link>> links_;

  Timer trust_timer_;
  std::optional<std::uint64_t> trust_generation_;
  Instant trust_settled_at_;
  std::vector<const Link*> unchecked_;

  Timer drain_timer_;
  Instant drain_end_;
  std::function<void()> drained_;
};
}  // namespace holdfast::gateway
