#include "gateway/gateway.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <list>

#include "core/io/connection.h"
#include "gateway/http/link.h"
#include "gateway/router.h"

namespace holdfast {
namespace gateway {
namespace {
// Lets a few lines through in each window, as a scanner could otherwise fill the log.
class Throttle {
 public:
  explicit Throttle(Logger& log) : log_(log) {}

  void Warn(std::string line) {
    constexpr int kLines = 10;
    constexpr Duration kWindow = 10s;
    if (const Instant now = Now(); now >= window_end_) {
      if (count_ > kLines)
        line += " (and " + std::to_string(count_ - kLines) + " earlier ones, not shown)";
      window_end_ = now + kWindow;
      count_ = 0;
    }
    if (++count_ <= kLines) log_.Warn(line);
  }

 private:
  Logger& log_;
  Instant window_end_;
  std::int64_t count_ = 0;
};

// Leaves descriptors for the log, snapshots and peers, which matter more than one more client.
std::size_t ConnectionLimit(const GatewayOptions& options) {
  const std::size_t descriptors = RaiseDescriptorLimit();
  const std::size_t room = descriptors - std::min<std::size_t>(descriptors / 2, 256);
  return options.max_connections == 0 ? room : std::min(options.max_connections, room);
}

class Server final : public Gateway, private Link::Owner {
 public:
  Server(Loop& loop, Service& service, Logger& log, GatewayOptions options,
         std::shared_ptr<const tls::Context> tls)
      : loop_(loop),
        options_(std::move(options)),
        tls_(std::move(tls)),
        max_connections_(ConnectionLimit(options_)),
        warnings_(log),
        router_({loop, service, options_, counters_}),
        trust_timer_(loop, [this] { CheckTrust(); }),
        drain_timer_(loop, [this] { CheckDrained(); }) {}

  Status Open() {
    for (const Url& url : options_.listen_urls) HOLDFAST_TRY(OpenPort(url, false));
    for (const Url& url : options_.metrics_urls) HOLDFAST_TRY(OpenPort(url, true));
    if (tls_) CheckTrust();
    return {};
  }

  [[nodiscard]] std::vector<Url> urls() const override {
    std::vector<Url> all;
    for (const Port& port : ports_) all.push_back(port.url);
    return all;
  }

  void Drain(std::function<void()> done) override {
    for (const auto& listener : listeners_) listener->AcceptWaiting();
    listeners_.clear();
    for (const auto& [key, link] : links_) link->Drain();
    drained_ = std::move(done);
    drain_end_ = Now() + options_.drain_timeout;
    drain_timer_.Set(Now());
  }

 private:
  Status OpenPort(const Url& url, bool metrics_only) {
    if (url.tls && !tls_) {
      return Error(Code::kInvalidArgument,
                   "cannot listen on " + url.ToString() + " without a certificate");
    }
    Port& port = ports_.emplace_back();
    auto listener = Listen(loop_, url, {options_.reuse_port},
                           [this, &port](std::unique_ptr<Connection> connection) {
                             Accept(port, std::move(connection));
                           });
    HOLDFAST_TRY(listener);
    port = {(*listener)->url(), (*listener)->loopback(), metrics_only};
    listeners_.push_back(std::move(*listener));
    return {};
  }

  void Accept(const Port& port, std::unique_ptr<Connection> connection) {
    // A health check must still get through to a busy server.
    constexpr std::size_t kKeptForProbes = 16;
    if (links_.size() >= max_connections_ + (port.metrics_only ? kKeptForProbes : 0)) {
      ++counters_.refused_connections;
      return warnings_.Warn("refused a connection from " + connection->remote_address() + ": " +
                            std::to_string(links_.size()) + " are open, which is the limit");
    }
    Link::Owner& owner = *this;
    auto link = std::make_unique<Link>(loop_, owner, options_, port, std::move(connection),
                                       port.url.tls ? tls_->Accept() : nullptr);
    const Link* const key = link.get();
    links_[key] = std::move(link);
    counters_.connections = links_.size();
  }

  std::unique_ptr<Responder> Route(Exchange& exchange, const Port& port) override {
    return router_.Route(exchange, port);
  }

  void OnClosed(Link& link, const Error& why) override {
    // Connecting and leaving without a word is how load balancers check a port.
    if (link.connection().cipher() != nullptr && !link.open() && why.code != Code::kCancelled) {
      ++counters_.failed_handshakes;
      warnings_.Warn("the TLS handshake with " + link.connection().remote_address() +
                     " failed: " + why.ToString());
    }
    Remove(link);
  }

  void Remove(const Link& link) {
    const auto node = links_.extract(&link);
    counters_.connections = links_.size();
  }

  // A handshake that began under the old files may end after they have changed.
  void OnOpen(Link& link) override {
    if (link.connection().cipher() != nullptr && Now() < trust_settled_at_) Recheck(link);
  }

  void CheckTrust() {
    constexpr Duration kInterval = 250ms;
    trust_timer_.Set(Now() + kInterval);
    const std::uint64_t generation = tls_->generation();
    if (std::exchange(trust_generation_, generation).value_or(generation) != generation) {
      trust_settled_at_ = Now() + options_.header_timeout;
      unchecked_.clear();
      for (const auto& [key, link] : links_) unchecked_.push_back(key);
    }
    // Each takes a signature check, so thousands are spread over many turns.
    for (int slice = 0; slice < 16 && !unchecked_.empty(); ++slice, unchecked_.pop_back()) {
      const auto found = links_.find(unchecked_.back());
      if (found != links_.end() && found->second->open()) Recheck(*found->second);
    }
    if (!unchecked_.empty()) trust_timer_.Set(Now());
  }

  void Recheck(Link& link) {
    Cipher* const cipher = link.connection().cipher();
    const Status status = cipher == nullptr ? Status() : cipher->Recheck();
    if (status.ok()) return;
    warnings_.Warn("closed the connection from " + link.connection().remote_address() + ": " +
                   status.error().ToString());
    Remove(link);
  }

  void CheckDrained() {
    constexpr Duration kInterval = 5ms;
    if ((!links_.empty() || !router_.idle()) && Now() < drain_end_) {
      return drain_timer_.Set(Now() + kInterval);
    }
    std::exchange(links_, {}).clear();
    if (const auto done = std::exchange(drained_, nullptr)) done();
  }

  Loop& loop_;
  const GatewayOptions options_;
  const std::shared_ptr<const tls::Context> tls_;
  const std::size_t max_connections_;
  Throttle warnings_;
  Counters counters_;
  Router router_;
  std::list<Port> ports_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  absl::flat_hash_map<const Link*, std::unique_ptr<Link>> links_;

  Timer trust_timer_;
  std::optional<std::uint64_t> trust_generation_;
  Instant trust_settled_at_;
  std::vector<const Link*> unchecked_;

  Timer drain_timer_;
  Instant drain_end_;
  std::function<void()> drained_;
};
}  // namespace
}  // namespace gateway

Result<std::unique_ptr<Gateway>> Gateway::Start(Loop& loop, Service& service, Logger& log,
                                                GatewayOptions options,
                                                std::shared_ptr<const tls::Context> tls) {
  auto server =
      std::make_unique<gateway::Server>(loop, service, log, std::move(options), std::move(tls));
  HOLDFAST_TRY(server->Open());
  return std::unique_ptr<Gateway>(std::move(server));
}
}  // namespace holdfast
