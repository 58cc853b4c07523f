#include "gateway/gateway.h"

#include <algorithm>
#include <atomic>
#include <list>

#include "core/io/connection.h"
#include "core/io/loop_thread.h"
#include "gateway/connection_manager.h"
#include "gateway/threads/cross_thread_service.h"

namespace holdfast {
namespace gateway {
namespace {
// Leaves descriptors for the log, snapshots and peers, which matter more than one more client.
std::size_t ConnectionLimit(const GatewayOptions& options) {
  const std::size_t descriptors = RaiseDescriptorLimit();
  const std::size_t room = descriptors - std::min<std::size_t>(descriptors / 2, 1280);
  return options.max_connections == 0 ? room : std::min(options.max_connections, room);
}

// The threads divide the budgets for memory, but each must be able to take the largest request.
GatewayOptions WithBudgetsOfOneThread(GatewayOptions options) {
  const std::size_t threads = std::max<std::size_t>(options.io_threads, 1);
  options.max_buffered_bytes =
      std::max(options.max_buffered_bytes / threads,
               std::min(options.max_buffered_bytes, 8 * options.max_request_bytes));
  return options;
}

// Runs one ConnectionManager, on the Service's thread or on an I/O thread of its own.
class Shard {
 public:
  Shard(Loop& loop, Service& service, Logger& log, const GatewayOptions& options,
        std::shared_ptr<const tls::Context> tls, const Gateway::ThreadService& per_thread)
      : loop_(loop),
        thread_(options.io_threads == 0 ? nullptr : std::make_unique<LoopThread>()),
        cross_thread_(thread_ ? CrossThreadService::Make(thread_->loop(), loop, service,
                                                         options.max_unsent_bytes)
                              : nullptr),
        own_service_(thread_ && per_thread ? per_thread(thread_->loop(), *cross_thread_) : nullptr),
        connections_({thread_ ? thread_->loop() : loop,
                      own_service_ ? *own_service_
                      : thread_    ? *cross_thread_
                                   : service,
                      options, counters},
                     log, std::move(tls), [this] { --open_; }) {}

  ~Shard() { *alive_ = false; }

  void Start(const std::string& name) {
    if (thread_) thread_->Start(name);
  }

  void Stop() {
    if (!thread_) return;
    cross_thread_->Close();
    thread_->Stop();
  }

  void Take(const ListenPort& port, std::unique_ptr<Connection> connection) {
    ++open_;
    if (!thread_) return connections_.Take(port, std::move(connection));
    thread_->loop().Post([this, &port, detached = connection->Detach()] {
      if (auto moved = detached(thread_->loop())) return connections_.Take(port, std::move(moved));
      --open_;
    });
  }

  // `done` runs on the Service's thread.
  void Drain(const std::function<void()>& done) {
    const auto report = [this, done] {
      loop_.Post([alive = alive_, done] {
        if (*alive) done();
      });
    };
    if (!thread_) return connections_.Drain(report);
    thread_->loop().Post([this, report] { connections_.Drain(report); });
  }

  // Counts its connections, including those that are still being handed to its thread.
  [[nodiscard]] std::size_t open() const { return open_; }

  Counters counters;

 private:
  Loop& loop_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::atomic<std::size_t> open_ = 0;
  const std::unique_ptr<LoopThread> thread_;
  const std::unique_ptr<CrossThreadService> cross_thread_;
  const std::unique_ptr<Service> own_service_;
  ConnectionManager connections_;
};

class Server final : public Gateway {
 public:
  Server(Loop& loop, Service& service, Logger& log, GatewayOptions options,
         const std::shared_ptr<const tls::Context>& tls, const ThreadService& per_thread)
      : loop_(loop),
        options_(WithBudgetsOfOneThread(std::move(options))),
        has_tls_(tls != nullptr),
        max_connections_(ConnectionLimit(options_)),
        warnings_(log) {
    do {
      shards_.emplace_back(loop, service, log, options_, tls, per_thread);
    } while (shards_.size() < options_.io_threads);
    counters_.all_threads = {&counters_};
    for (Shard& shard : shards_) counters_.all_threads.push_back(&shard.counters);
    for (Shard& shard : shards_) shard.counters.all_threads = counters_.all_threads;
    int number = 0;
    for (Shard& shard : shards_) shard.Start("io-" + std::to_string(++number));
  }

  // Each thread reads the others' counters, so all stop before any is destroyed.
  ~Server() override {
    for (Shard& shard : shards_) shard.Stop();
  }

  Status Open() {
    for (const Url& url : options_.listen_urls) HOLDFAST_TRY(OpenPort(url, false));
    for (const Url& url : options_.metrics_urls) HOLDFAST_TRY(OpenPort(url, true));
    return {};
  }

  [[nodiscard]] std::vector<Url> urls() const override {
    std::vector<Url> all;
    for (const ListenPort& port : ports_) all.push_back(port.url);
    return all;
  }

  void Drain(std::function<void()> done) override {
    for (const auto& listener : listeners_) listener->AcceptWaiting();
    listeners_.clear();
    const auto left = std::make_shared<std::size_t>(shards_.size());
    const std::function<void()> one_done = [left, done = std::move(done)] {
      if (--*left == 0 && done) done();
    };
    for (Shard& shard : shards_) shard.Drain(one_done);
  }

 private:
  Status OpenPort(const Url& url, bool metrics_only) {
    if (url.tls && !has_tls_) {
      return Error(Code::kInvalidArgument,
                   "cannot listen on " + url.ToString() + " without a certificate");
    }
    ListenPort& port = ports_.emplace_back();
    auto listener =
        Listen(loop_, url, {options_.reuse_port, options_.socket_mode, options_.socket_owner},
               [this, &port](std::unique_ptr<Connection> connection) {
                 Accept(port, std::move(connection));
               });
    HOLDFAST_TRY(listener);
    port = {(*listener)->url(), (*listener)->loopback(), metrics_only};
    listeners_.push_back(std::move(*listener));
    return {};
  }

  void Accept(const ListenPort& port, std::unique_ptr<Connection> connection) {
    std::size_t open = 0;
    Shard* quietest = &shards_.front();
    for (Shard& shard : shards_) {
      open += shard.open();
      if (shard.open() < quietest->open()) quietest = &shard;
    }
    // A health check must still get through to a busy server.
    constexpr std::size_t kKeptForProbes = 16;
    if (open >= max_connections_ + (port.metrics_only ? kKeptForProbes : 0)) {
      ++counters_.refused_connections;
      return warnings_.Warn("refused a connection from " + connection->remote_address() + ": " +
                            std::to_string(open) + " are open, which is the limit");
    }
    quietest->Take(port, std::move(connection));
  }

  Loop& loop_;
  const GatewayOptions options_;
  const bool has_tls_;
  const std::size_t max_connections_;
  LogThrottle warnings_;
  Counters counters_;
  std::list<ListenPort> ports_;
  std::list<Shard> shards_;
  std::vector<std::unique_ptr<Listener>> listeners_;
};
}  // namespace
}  // namespace gateway

Result<std::unique_ptr<Gateway>> Gateway::Start(Loop& loop, Service& service, Logger& log,
                                                GatewayOptions options,
                                                const std::shared_ptr<const tls::Context>& tls,
                                                const ThreadService& per_thread) {
  auto server =
      std::make_unique<gateway::Server>(loop, service, log, std::move(options), tls, per_thread);
  HOLDFAST_TRY(server->Open());
  return std::unique_ptr<Gateway>(std::move(server));
}
}  // namespace holdfast
