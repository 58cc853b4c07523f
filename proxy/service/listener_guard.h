#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "proxy/base/env.h"

namespace holdfast::proxy {
// While a cluster has auth off, only its demand for a client certificate guards its keys, and the
// proxy's own certificate meets that demand for everybody. So this guard serves a caller who has
// shown no certificate only while the cluster has auth on.
//
// A Holdfast upstream reports its auth setting on the feed, in order with its answers. etcd has to
// be asked: about once a second for callers with a token or a password, and afresh for the others.
class ListenerGuard {
 public:
  // Without ProxyOptions::guard_listener, it lets every call through untouched.
  explicit ListenerGuard(const Env& env) : env_(env) {}

  // Returns the call to serve in place of `call`. If auth is turned off while that call is open,
  // its next message is withheld and the call is refused.
  CallPtr Wrap(CallPtr call);
  // Whether a call from Wrap may be served. If not, either the call has been refused and is done,
  // or the auth setting is not known yet and the call is to be offered again on a later turn.
  bool Admit(Call& call, bool upstream_is_etcd);

  // Must come before anything from the same message of the feed is sent to a client.
  void OnFeedState(bool auth_enabled);
  // Runs before the turn's calls are admitted. `etcd` is null unless there is a connection to etcd.
  void Turn(Service* etcd);

 private:
  class GuardedCall;

  void SetAuthEnabled(bool enabled);
  void ReadProbe();

  const Env& env_;
  const bool enabled_ = env_.options.guard_listener;
  std::optional<bool> auth_enabled_;
  bool known_from_feed_ = false;
  // A call may not be cancelled from inside its own Send, so these wait for the next turn.
  std::vector<CallPtr> refused_;
  // Each guarded call holds a copy, so the use count says whether any is open.
  std::shared_ptr<const void> open_calls_ = std::make_shared<char>();

  // Probes ask etcd whether it has auth on. They are numbered from 1, and sent one at a time.
  std::shared_ptr<UnaryCall> probe_;
  std::uint64_t probes_sent_ = 0;
  std::uint64_t probe_answered_ = 0;
  std::uint64_t probe_awaited_ = 0;
  Instant probe_sent_at_;
  Instant retry_at_;
  Instant trusted_until_;
};
}  // namespace holdfast::proxy
