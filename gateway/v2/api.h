#pragma once
#include <memory>
#include <string_view>

#include "gateway/backend.h"
#include "gateway/http/exchange.h"
#include "gateway/v2/turns.h"

namespace holdfast::gateway {
// etcd's v2 API, translated into v3's calls. Each is made with the caller's own credentials, so the
// Service alone decides what is allowed. path.h and node.h say how the tree is stored.
class V2Api {
 public:
  explicit V2Api(const Backend& backend) : backend_(backend), turns_(backend.loop) {}

  static bool Covers(std::string_view path) { return path.starts_with("/v2/"); }
  // Null if it has answered already, as it does unless GatewayOptions::enable_v2 is set.
  std::unique_ptr<Responder> Route(Exchange& exchange);

 private:
  const Backend& backend_;
  v2::Turns turns_;
};
}  // namespace holdfast::gateway
