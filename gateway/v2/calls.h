#pragma once
// For gateway/v2 alone. Each function starts on a request whose body has arrived, and returns what
// will answer it.
#include <memory>
#include <string_view>

#include "gateway/backend.h"
#include "gateway/http/exchange.h"
#include "gateway/v2/query.h"
#include "gateway/v2/turns.h"

namespace holdfast::gateway::v2 {
std::unique_ptr<Responder> ServeRead(const Backend& backend, Exchange& exchange, Query query);
std::unique_ptr<Responder> ServeWait(const Backend& backend, Exchange& exchange, Query query);
std::unique_ptr<Responder> ServeWrite(const Backend& backend, Exchange& exchange, Query query,
                                      Turns& turns);

// /v2/members, /v2/machines and /v2/stats.
std::unique_ptr<Responder> ServeMembers(const Backend& backend, Exchange& exchange,
                                        std::string_view body);
}  // namespace holdfast::gateway::v2
