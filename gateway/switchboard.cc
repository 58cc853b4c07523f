#include "gateway/switchboard.h"

namespace holdfast::gateway {
Switchboard::Switchboard(const Backend& backend, Logger& log,
                         std::shared_ptr<const tls::Context> tls, std::function<void()> on_closed)
    : backend_(backend),
      tls_(std::move(tls)),
      on_closed_(std::move(on_closed)),
      warnings_(log),
      router_(backend),
      trust_timer_(backend.loop, [this] { CheckTrust(); }),
      drain_timer_(backend.loop, [this] { CheckDrained(); }) {
  if (tls_) CheckTrust();
}

void Switchboard::Take(const Port& port, std::unique_ptr<Connection> connection) {
  Link::Owner& owner = *this;
  auto link =
      std::make_unique<Link>(backend_.loop, owner, backend_.options, port, std::move(connection),
                             port.url.tls ? tls_->Accept() : nullptr);
  const Link* const key = link.get();
  links_[key] = std::move(link);
  backend_.counters.connections = links_.size();
}

void Switchboard::Drain(std::function<void()> done) {
  for (const auto& [key, link] : links_) link->Drain();
  drained_ = std::move(done);
  drain_end_ = Now() + backend_.options.drain_timeout;
  drain_timer_.Set(Now());
}

std::unique_ptr<Responder> Switchboard::Route(Exchange& exchange, const Port& port) {
  return router_.Route(exchange, port);
}

void Switchboard::OnClosed(Link& link, const Error& why) {
  // Connecting and leaving without a word is how load balancers check a port.
  if (link.connection().cipher() != nullptr && !link.open() && why.code != Code::kCancelled) {
    ++backend_.counters.failed_handshakes;
    warnings_.Warn("the TLS handshake with " + link.connection().remote_address() +
                   " failed: " + why.ToString());
  }
  Remove(link);
}

void Switchboard::Remove(const Link& link) {
  const auto node = links_.extract(&link);
  backend_.counters.connections = links_.size();
  on_closed_();
}

// A handshake that began under the old files may end after they have changed.
void Switchboard::OnOpen(Link& link) {
  if (link.connection().cipher() != nullptr && Now() < trust_settled_at_) Recheck(link);
}

void Switchboard::CheckTrust() {
  constexpr Duration kInterval = 250ms;
  trust_timer_.Set(Now() + kInterval);
  const std::uint64_t generation = tls_->generation();
  if (std::exchange(trust_generation_, generation).value_or(generation) != generation) {
    trust_settled_at_ = Now() + backend_.options.header_timeout;
    unchecked_.clear();
    for (const auto& [key, link] : links_) unchecked_.push_back(key);
  }
  // In slices, so that thousands of connections do not make one long turn.
  for (int slice = 0; slice < 16 && !unchecked_.empty(); ++slice, unchecked_.pop_back()) {
    const auto found = links_.find(unchecked_.back());
    if (found != links_.end() && found->second->open()) Recheck(*found->second);
  }
  if (!unchecked_.empty()) trust_timer_.Set(Now());
}

void Switchboard::Recheck(Link& link) {
  Cipher* const cipher = link.connection().cipher();
  const Status status = cipher == nullptr ? Status() : cipher->Recheck();
  if (status.ok()) return;
  warnings_.Warn("closed the connection from " + link.connection().remote_address() + ": " +
                 status.error().ToString());
  Remove(link);
}

void Switchboard::CheckDrained() {
  constexpr Duration kInterval = 5ms;
  if ((!links_.empty() || !router_.idle()) && Now() < drain_end_) {
    return drain_timer_.Set(Now() + kInterval);
  }
  std::exchange(links_, {}).clear();
  if (const auto done = std::exchange(drained_, nullptr)) done();
}
}  // namespace holdfast::gateway
