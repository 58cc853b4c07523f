#pragma once
#include <memory>

#include "proxy/upstream/upstream_selector.h"

namespace holdfast::proxy {
// Polls an etcd member's Status and MemberList, as etcd has no feed to report them.
class EtcdHealthChecker {
 public:
  EtcdHealthChecker(const Env& env, Service& member);

  // Brings `server` up to date, and tells `selector` of the other members. Fails once this one is
  // of no more use.
  Status Turn(UpstreamStatus& server, UpstreamSelector& selector);
  // As for feed::FeedClient.
  [[nodiscard]] Instant awaiting_since() const { return status_ ? asked_ : kNever; }

 private:
  std::shared_ptr<UnaryCall> Ask(Method method);

  const Env& env_;
  Service& member_;
  // An idle stream, which ends when the connection breaks. Otherwise the next call would connect
  // again unnoticed, perhaps to another etcd at the same address.
  std::shared_ptr<UnaryCall> idle_stream_;
  std::shared_ptr<UnaryCall> status_;
  std::shared_ptr<UnaryCall> member_list_;
  Instant asked_;
  Instant next_status_;
  Instant next_member_list_;
};
}  // namespace holdfast::proxy
