#pragma once
#include <memory>

#include "gateway/common/backend.h"
#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// Serves etcd's JSON gateway, under /v3/ and /v3beta/. Streams also run over WebSocket.
std::unique_ptr<Responder> RouteV3(const Backend& backend, Exchange& exchange);
}  // namespace holdfast::gateway
