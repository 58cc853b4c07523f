#pragma once
#include <memory>

#include "core/api/service.h"
#include "proxy/base/env.h"

// A node with no vote and no data, which offers the whole API over one feed to a member.
//
// It caches the ranges that its clients watch or read often, answers linearizable reads from the
// cache after a shared ReadIndex, and forwards the rest. It rides out the loss of its upstream:
// writes are sent again under a session, and watches go on from where they were. In front of etcd
// it only forwards. It has no rights of its own, and checks each caller's on all that it serves.
//
// It is deterministic, and for one thread. Calls and the upstream's messages are only queued when
// they arrive, and the work is done in Turn. run.h puts it on an event loop.
namespace holdfast {
class Proxy : public Service {
 public:
  // Returns when it wants the next turn at the latest.
  virtual Instant Turn(Instant now) = 0;
};

// It starts with its first Turn.
std::unique_ptr<Proxy> MakeProxy(ProxyOptions options, ProxyEnv env);
}  // namespace holdfast
