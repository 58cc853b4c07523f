#include "gateway/connection_manager.h"

namespace holdfast::gateway {
ConnectionManager::ConnectionManager(const Backend& backend, Logger& log,
                                     std::shared_ptr<const tls::Context> tls,
                                     std::function<void()> on_closed)
    : backend_(backend),
      tls_(std::move(tls)),
      on_closed_(std::move(on_closed)),
      warnings_(log),
      router_(backend),
      trust_timer_(backend.loop, [this] { CheckTrust(); }),
      drain_timer_(backend.loop, [this] { CheckDrained(); }) {
  if (tls_) CheckTrust();
}

void ConnectionManager::Take(const ListenPort& port, std::unique_ptr<Connection> connection) {
  ClientConnection::Owner& owner = *this;
  auto client = std::make_unique<ClientConnection>(backend_.loop, owner, backend_.options, port,
                                                   std::move(connection),
                                                   port.url.tls ? tls_->Accept() : nullptr);
  const ClientConnection* const key = client.get();
  clients_[key] = std::move(client);
  backend_.counters.connections = clients_.size();
}

void ConnectionManager::Drain(std::function<void()> done) {
  for (const auto& [key, client] : clients_) client->Drain();
  drained_ = std::move(done);
  drain_end_ = Now() + backend_.options.drain_timeout;
  drain_timer_.Set(Now());
}

std::unique_ptr<Responder> ConnectionManager::Route(Exchange& exchange, const ListenPort& port) {
  return router_.Route(exchange, port);
}

void ConnectionManager::OnClosed(ClientConnection& client, const Error& why) {
  // A client that just closes or resets the connection is not counted: load balancers check ports
  // so.
  if (client.connection().cipher() != nullptr && !client.open() && why.code != Code::kCancelled) {
    ++backend_.counters.failed_handshakes;
    warnings_.Warn("the TLS handshake with " + client.connection().remote_address() +
                   " failed: " + why.ToString());
  }
  Remove(client);
}

void ConnectionManager::Remove(const ClientConnection& client) {
  const auto node = clients_.extract(&client);
  backend_.counters.connections = clients_.size();
  on_closed_();
}

// A handshake may have begun before the CA or CRL files changed, so it is checked again.
void ConnectionManager::OnOpen(ClientConnection& client) {
  if (client.connection().cipher() != nullptr && Now() < trust_settled_at_) Recheck(client);
}

void ConnectionManager::CheckTrust() {
  constexpr Duration kInterval = 250ms;
  trust_timer_.Set(Now() + kInterval);
  const std::uint64_t generation = tls_->generation();
  if (std::exchange(trust_generation_, generation).value_or(generation) != generation) {
    trust_settled_at_ = Now() + backend_.options.header_timeout;
    unchecked_.clear();
    for (const auto& [key, client] : clients_) unchecked_.push_back(key);
  }
  // Only a few are checked in each turn, so that thousands of connections do not stall the loop.
  for (int slice = 0; slice < 16 && !unchecked_.empty(); ++slice, unchecked_.pop_back()) {
    const auto found = clients_.find(unchecked_.back());
    if (found != clients_.end()) Recheck(*found->second);
  }
  for (; !retired_.empty() && retired_.front().first <= Now(); retired_.pop_front()) {
    const auto found = clients_.find(retired_.front().second);
    if (found != clients_.end()) Recheck(*found->second, /*may_drain=*/false);
  }
  if (!unchecked_.empty()) trust_timer_.Set(Now());
}

// The removal of a CA is usually planned, so the calls under way get a moment to finish.
void ConnectionManager::Recheck(ClientConnection& client, bool may_drain) {
  constexpr Duration kGrace = 2s;
  Cipher* const cipher = client.connection().cipher();
  const Status status = cipher == nullptr || !client.open() ? Status() : cipher->Recheck();
  if (status.ok()) return;
  warnings_.Warn("closing the connection from " + client.connection().remote_address() + ": " +
                 status.error().ToString());
  if (!may_drain || status.error().code != Code::kUnavailable) return Remove(client);
  retired_.emplace_back(Now() + kGrace, &client);
  client.Drain();
}

void ConnectionManager::CheckDrained() {
  constexpr Duration kInterval = 5ms;
  if ((!clients_.empty() || !router_.idle()) && Now() < drain_end_) {
    return drain_timer_.Set(Now() + kInterval);
  }
  std::exchange(clients_, {}).clear();
  if (const auto done = std::exchange(drained_, nullptr)) done();
}
}  // namespace holdfast::gateway
