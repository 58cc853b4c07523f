#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proxy/scout.h"

namespace holdfast::proxy {
// Keeps asking an etcd member how it is, as there is no feed to say so.
class EtcdPulse {
 public:
  EtcdPulse(Context& context, Service& member);
  ~EtcdPulse();
  EtcdPulse(const EtcdPulse&) = delete;
  EtcdPulse& operator=(const EtcdPulse&) = delete;

  // Brings `finding` up to date, and tells `scout` of the other members. Fails once this one is
  // of no more use.
  Status Turn(Finding& finding, Scout& scout);
  // As for feed::Link.
  [[nodiscard]] Instant owed_since() const { return status_ ? asked_ : kNever; }

 private:
  std::shared_ptr<feed::Query> Ask(Method method);

  Context& context_;
  Service& member_;
  // An idle stream, which ends when the connection breaks. Otherwise the next call would connect
  // again unnoticed, perhaps to another etcd at the same address.
  std::shared_ptr<feed::Query> idle_stream_;
  std::shared_ptr<feed::Query> status_;
  std::shared_ptr<feed::Query> roster_;
  Instant asked_;
  Instant next_status_;
  Instant next_roster_;
};
}  // namespace holdfast::proxy
