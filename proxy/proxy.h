#pragma once
#include <cstdint>
#include <functional>
#include <memory>

#include "core/api/service.h"
#include "core/base/logger.h"
#include "proxy/options.h"

// A node with no vote and no disk, which offers the whole API over one feed to a member.
//
// It mirrors the ranges that its clients watch or read often, answers linearizable reads from the
// mirror after a shared barrier, and forwards the rest. It rides out the loss of its upstream:
// writes are sent again under a session, and watches go on from where they were. In front of etcd
// it only forwards. It has no rights of its own, and checks each caller's on all that it serves.
//
// It is deterministic, and for one thread. Calls and the upstream's messages are only queued when
// they arrive, and the work is done in Turn. run.h puts it on an event loop.
namespace holdfast {
struct ProxyWorld {
  Logger& log;
  // A new connection, or null if the URL cannot be used. Destroying it must end its open calls. One
  // that never left must end with the code and message of client::kNotSent.
  std::function<std::unique_ptr<Service>(const Url&)> dial;
  // Asks for a Turn soon, after the input that is ready has been read.
  std::function<void()> wake;
  // Differs between proxies, as it decides their ids and their jitter.
  std::uint64_t seed = 0;
};

class Proxy : public Service {
 public:
  // It starts with its first Turn.
  Proxy(ProxyOptions options, ProxyWorld world);
  ~Proxy() override;

  void Serve(CallPtr call) override;
  // Returns when it wants the next at the latest.
  Instant Turn(Instant now);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};
}  // namespace holdfast
