#include "gateway/router.h"

#include "gateway/grpc/grpc.h"
#include "gateway/http/browser_guard.h"
#include "gateway/http/problem.h"
#include "gateway/monitoring/probes.h"
#include "gateway/ui/ui.h"
#include "gateway/v1/routes.h"
#include "gateway/v2/api.h"
#include "gateway/v3/api.h"

namespace holdfast::gateway {
Router::Router(const Backend& backend)
    : locks_(backend),
      backend_{backend.loop, locks_, backend.options, backend.counters},
      v2_locks_(backend.loop),
      long_calls_(backend.loop) {}

std::unique_ptr<Responder> Router::Route(Exchange& exchange, const ListenPort& port) {
  backend_.loop.NoteRequest();
  if (!IsLongCall(exchange.request())) return RouteNow(exchange, port);
  return long_calls_.Add(exchange, [this, &exchange, &port] { return RouteNow(exchange, port); });
}

std::unique_ptr<Responder> Router::RouteNow(Exchange& exchange, const ListenPort& port) {
  const RequestHead& request = exchange.request();
  // No browser speaks HTTP/2 without TLS, and gRPC clients put all sorts of things in the host.
  const bool grpc = IsGrpc(request);
  if (!AdmitBrowser(backend_.options, port, /*check_host=*/!grpc, exchange)) return nullptr;

  const std::string_view path = request.path();
  // HAProxy checks with OPTIONS by default, and etcd answers that with 200 on every path.
  if (request.method() == "OPTIONS") {
    if (IsProbe(path) && path != "/metrics") return RouteProbe(backend_, exchange);
    exchange.Respond(200, {}, {});
    return nullptr;
  }
  if (!port.metrics_only) {
    if (grpc) return RouteGrpc(backend_, exchange);
    if (path.starts_with("/v3/") || path.starts_with("/v3beta/"))
      return RouteV3(backend_, exchange);
    if (path.starts_with("/v1/")) return RouteV1(backend_, locks_, exchange);
    if (path.starts_with("/v2/")) return v2::Route(backend_, v2_locks_, exchange);
  }
  const bool ui = !port.metrics_only && backend_.options.enable_ui && IsUiPath(path);
  if (!ui && !IsProbe(path)) {
    const Problem not_here(404,
                           "this port has only /metrics, /health, /livez, /readyz and /version");
    return Rejected(exchange, port.metrics_only ? not_here : NothingAt(path));
  }
  if (request.method() != "GET" && request.method() != "HEAD") {
    exchange.AddHeader("allow", "GET, HEAD");
    return Rejected(exchange, {405, "this page takes GET"});
  }
  if (!ui) return RouteProbe(backend_, exchange);
  ServeUi(exchange);
  return nullptr;
}
}  // namespace holdfast::gateway
