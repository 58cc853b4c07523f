#pragma once
#include <memory>

#include "gateway/common/backend.h"
#include "gateway/http/exchange.h"

// gRPC over an HTTP/2 Exchange: every Method, and gRPC's own health and reflection services.
namespace holdfast::gateway {
bool IsGrpc(const RequestHead& request);
std::unique_ptr<Responder> RouteGrpc(const Backend& backend, Exchange& exchange);

// The handlers in standard_services.cc. Reflection is the same in v1 and v1alpha.
void ServeHealth(const Backend& backend, const CallPtr& call, bool watch);
void ServeReflection(const Backend& backend, const CallPtr& call);
}  // namespace holdfast::gateway
