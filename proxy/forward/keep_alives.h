#pragma once
#include <memory>
#include <vector>

#include "proxy/forward/forwarder.h"

namespace holdfast::proxy {
// Serves LeaseKeepAlive and LeaseGrant, whose answers hold for the TTL that they state from when
// they leave the proxy. One that is late is renewed again first (see core/api/lease_ttl.h).
//
// Each renewal is forwarded alone, so a stream outlives any one upstream. Answers keep their order.
// A stream with 65,536 of them unanswered or unread is ended.
class KeepAlives {
 public:
  KeepAlives(const Env& env, Forwarder& forwarder) : env_(env), forwarder_(forwarder) {}

  void Serve(const CallPtr& call);
  // Answers leave only here, where the clock has been read since they arrived.
  void Turn();

 private:
  class Stream;

  const Env& env_;
  Forwarder& forwarder_;
  std::vector<std::weak_ptr<Stream>> runnable_;
  // The clients own the streams, which may therefore outlive this.
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
};
}  // namespace holdfast::proxy
