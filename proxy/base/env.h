#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "core/api/local_call.h"
#include "core/base/logger.h"
#include "core/base/random.h"
#include "core/usage/usage_meter.h"
#include "proxy/base/options.h"
#include "proxy/base/turn_clock.h"

namespace holdfastpb {
class TlsView;
}  // namespace holdfastpb

namespace holdfast {
// What a proxy takes from the event loop, or from the simulator.
struct ProxyEnv {
  Logger& log;
  // A new connection, or null if the URL cannot be used. Destroying it must end its open calls. One
  // that never left must end with the code and message of errors::kNotSent.
  std::function<std::unique_ptr<Service>(const Url&)> dial;
  // Asks for a Turn soon, after the input that is ready has been read.
  std::function<void()> wake;
  // Differs between proxies, as it decides their ids and their jitter.
  std::uint64_t seed = 0;
  // The state of its certificates, which may change between turns. Null without TLS.
  const holdfastpb::TlsView* tls = nullptr;
  // If set, is told the members whenever they may have changed.
  std::function<void(const KnownMembers&)> remember{};
  // Without it, the cache is never known to be fresh enough for a max_stale.
  std::function<BootTime()> boot_clock{};
  ReadClock read_clock = nullptr;  // Only for timing calls within a turn.
  // If set, is given the cluster's encoded Trust whenever that changes.
  std::function<void(const std::string&)> on_trust{};
};

namespace proxy {
// How long a call that has no deadline is tried.
constexpr Duration kLongestWait = 15s;

// The settings and the outside world, as each part of a proxy sees them. It holds none of their
// state.
struct Env : ProxyEnv {
  [[nodiscard]] Instant now() const { return clock.now(); }
  // A time between half of `delay` and all of it from now.
  [[nodiscard]] Instant Jittered(Duration delay) const {
    return now() + random.Between(delay / 2, delay);
  }
  [[nodiscard]] std::function<void()> Waker() const {
    return [this] { wake(); };
  }
  // A call of the proxy's own, whose end brings a turn.
  [[nodiscard]] std::shared_ptr<UnaryCall> NewCall(Method method,
                                                   std::shared_ptr<const Credentials> credentials,
                                                   std::string request = "") const {
    return std::make_shared<UnaryCall>(InfoFor(method, std::move(credentials)), std::move(request),
                                       Waker());
  }

  ProxyOptions options;
  TurnClock& clock;
  Random& random;
  std::uint64_t id = random.Next();
  std::shared_ptr<const Credentials> anonymous = WithToken("");
  std::shared_ptr<const Credentials> own = WithToken(options.token);
  std::shared_ptr<UsageMeter> meter = std::make_shared<UsageMeter>(
      std::make_shared<UsageLedger>(log, options.slow_request, read_clock));
};
}  // namespace proxy
}  // namespace holdfast
