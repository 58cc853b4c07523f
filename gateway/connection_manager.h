#pragma once
#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "gateway/http/client_connection.h"
#include "gateway/log_throttle.h"
#include "gateway/router.h"
#include "tls/context.h"

namespace holdfast::gateway {
// Owns the client connections of one thread, and closes those whose certificates are no longer
// trusted.
class ConnectionManager final : private ClientConnection::Owner {
 public:
  // `tls` may be null. `on_closed` runs once for each connection that it was given.
  ConnectionManager(const Backend& backend, Logger& log, std::shared_ptr<const tls::Context> tls,
                    std::function<void()> on_closed);

  // `port` must outlive it.
  void Take(const ListenPort& port, std::unique_ptr<Connection> connection);
  // See Gateway::Drain.
  void Drain(std::function<void()> done);

 private:
  std::unique_ptr<Responder> Route(Exchange& exchange, const ListenPort& port) override;
  void OnOpen(ClientConnection& client) override;
  void Warn(std::string line) override { warnings_.Warn(std::move(line)); }
  void OnClosed(ClientConnection& client, const Error& why) override;

  void Remove(const ClientConnection& client);
  void CheckTrust();
  void Recheck(ClientConnection& client, bool may_drain = true);
  void CheckDrained();

  const Backend backend_;
  const std::shared_ptr<const tls::Context> tls_;
  const std::function<void()> on_closed_;
  LogThrottle warnings_;
  Router router_;
  absl::flat_hash_map<const ClientConnection*, std::unique_ptr<ClientConnection>> clients_;

  Timer trust_timer_;
  std::optional<std::uint64_t> trust_generation_;
  Instant trust_settled_at_;
  std::vector<const ClientConnection*> unchecked_;
  // Those whose CA was removed, each with the time by which it must have closed.
  std::deque<std::pair<Instant, const ClientConnection*>> retired_;

  Timer drain_timer_;
  Instant drain_end_;
  std::function<void()> drained_;
};
}  // namespace holdfast::gateway
