#pragma once
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string_view>

#include "gateway/backend.h"
#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// etcd's JSON gateway, under /v3/ and /v3beta/. Streams also run over WebSocket.
class EtcdJsonApi {
 public:
  explicit EtcdJsonApi(const Backend& backend);

  static bool Covers(std::string_view path) {
    return path.starts_with("/v3/") || path.starts_with("/v3beta/");
  }
  std::unique_ptr<Responder> Route(Exchange& exchange);

 private:
  const Backend& backend_;
  absl::flat_hash_map<std::string_view, const MethodInfo*, std::hash<std::string_view>> methods_;
};
}  // namespace holdfast::gateway
