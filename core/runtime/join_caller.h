#pragma once
#include <list>
#include <memory>

#include "core/runtime/peer_link.h"

namespace holdfast {
// Leaves one frame with whoever is behind a --join name. Each time it resolves the name and dials
// afresh, so that a load balancer that led nowhere, or back here, gets another chance.
class JoinCaller {
 public:
  // Past it, the oldest call is dropped.
  static constexpr std::size_t kMaxCalls = 128;

  JoinCaller(LinkWorld& world, bool tls);
  ~JoinCaller();

  // Dropped while the name is still being resolved for the last one.
  void Send(const std::string& name, std::string_view frame);

 private:
  class Visit;

  LinkWorld& world_;
  bool tls_;
  bool resolving_ = false;
  std::list<Visit> visits_;
  std::unique_ptr<Worker> resolver_;
};
}  // namespace holdfast
