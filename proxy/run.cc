#include "proxy/run.h"

#include <random>

#include "core/client/endpoint.h"
#include "proxy/service/proxy.h"

namespace holdfast {
namespace {
std::uint64_t RandomSeed() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

// Gives a Proxy its turns, its clock and its connections.
class RunningProxy final : public Service {
 public:
  RunningProxy(Loop& loop, Logger& logger, ProxyOptions options,
               std::shared_ptr<const tls::Context> tls, const holdfastpb::TlsView* tls_view,
               std::function<void(const KnownMembers&)> remember,
               std::function<void(const std::string&)> on_trust)
      : loop_(loop),
        tls_(std::move(tls)),
        timer_(loop,
               [this] {
                 alarm_ = kNever;
                 Wake();
               }),
        proxy_(MakeProxy(
            std::move(options),
            {logger, [this](const Url& url) { return Dial(url); }, [this] { Wake(); }, RandomSeed(),
             tls_view, std::move(remember), BootNow, Now, std::move(on_trust)})) {
    Wake();
  }

  void Serve(CallPtr call) override { proxy_->Serve(std::move(call)); }

 private:
  std::unique_ptr<Service> Dial(const Url& url) {
    if (url.tls && tls_ == nullptr) return nullptr;
    return client::OpenEndpoint(loop_, {.url = url, .tls = tls_});
  }

  void Wake() {
    if (std::exchange(awake_, true)) return;
    auto turn = [this, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) Turn();
    };
    // A turn that asks for the next must let the loop read its sockets first.
    in_turn_ ? loop_.Post(std::move(turn)) : loop_.Defer(std::move(turn));
  }

  void Turn() {
    awake_ = false;
    in_turn_ = true;
    const Instant due = proxy_->Turn(Now());
    in_turn_ = false;
    // An early alarm costs one idle turn, and moving it on every turn would cost more.
    if (due < alarm_) timer_.Set(alarm_ = due);
  }

  Loop& loop_;
  std::shared_ptr<const tls::Context> tls_;
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
  bool awake_ = false;
  bool in_turn_ = false;
  Instant alarm_ = kNever;
  Timer timer_;
  std::unique_ptr<Proxy> proxy_;
};
}  // namespace

std::unique_ptr<Service> StartProxy(Loop& loop, Logger& logger, ProxyOptions options,
                                    std::shared_ptr<const tls::Context> upstream_tls,
                                    const holdfastpb::TlsView* tls_view,
                                    std::function<void(const KnownMembers&)> remember,
                                    std::function<void(const std::string&)> on_trust) {
  return std::make_unique<RunningProxy>(loop, logger, std::move(options), std::move(upstream_tls),
                                        tls_view, std::move(remember), std::move(on_trust));
}
}  // namespace holdfast
