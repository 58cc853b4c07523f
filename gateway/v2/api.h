#pragma once
#include <memory>
#include <string_view>

#include "gateway/common/backend.h"
#include "gateway/http/exchange.h"
#include "gateway/v2/path_locks.h"
#include "gateway/v2/query.h"

// etcd's v2 API, translated into v3's calls. Each call carries the client's own credentials, so the
// Service alone decides what is allowed. path.h and node.h say how the tree is stored.
namespace holdfast::gateway::v2 {
// Answers 404 unless GatewayOptions::enable_v2 is set.
std::unique_ptr<Responder> Route(const Backend& backend, PathLocks& locks, Exchange& exchange);

// Once the body has arrived, Route passes the request to one of these.
std::unique_ptr<Responder> ServeRead(const Backend& backend, Exchange& exchange, KeysQuery query);
std::unique_ptr<Responder> ServeWait(const Backend& backend, Exchange& exchange, KeysQuery query);
std::unique_ptr<Responder> ServeWrite(const Backend& backend, Exchange& exchange, KeysQuery query,
                                      PathLocks& locks);
std::unique_ptr<Responder> ServeMembers(const Backend& backend, Exchange& exchange,
                                        std::string_view body);
}  // namespace holdfast::gateway::v2
