#pragma once
#include <functional>
#include <memory>

#include "gateway/http/exchange.h"

// WebSocket (RFC 6455) as an Exchange on top of an HTTP/1.1 one.
namespace holdfast::gateway {
bool WantsWebSocket(const RequestHead& request);

using MakeResponder = std::function<std::unique_ptr<Responder>(Exchange&)>;

// Gives `make` an Exchange whose Begin opens the socket. Until then it can still Respond with an
// error. Each Write is one text message, and the client's messages arrive, joined, as the body.
// A browser cannot set headers, so the subprotocols "Bearer, TOKEN" count as Authorization.
std::unique_ptr<Responder> ServeWebSocket(Exchange& exchange, const MakeResponder& make);
}  // namespace holdfast::gateway
