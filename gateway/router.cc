#include "gateway/router.h"

#include "gateway/browser.h"
#include "gateway/errors.h"
#include "gateway/plain/routes.h"
#include "gateway/probes.h"
#include "gateway/ui/ui.h"

namespace holdfast::gateway {
Router::Router(const Backend& backend)
    : inner_(backend),
      recipes_(inner_),
      backend_{backend.loop, recipes_, backend.options, backend.counters},
      grpc_(backend_),
      etcd_json_(backend_),
      v2_(backend_) {}

std::unique_ptr<Responder> Router::Route(Exchange& exchange, const Port& port) {
  const Request& request = exchange.request();
  // No browser speaks HTTP/2 without TLS, and gRPC clients put all sorts of things in the host.
  const bool grpc = GrpcApi::IsGrpc(request);
  if (!AdmitBrowser(backend_.options, port, !grpc, exchange)) return nullptr;
  if (grpc && !port.metrics_only) return grpc_.Route(exchange);

  const std::string_view path = request.path();
  if (!port.metrics_only && EtcdJsonApi::Covers(path)) return etcd_json_.Route(exchange);
  if (!port.metrics_only && path.starts_with("/v1/"))
    return RoutePlain(backend_, recipes_, exchange);
  if (!port.metrics_only && V2Api::Covers(path)) return v2_.Route(exchange);
  if (!port.metrics_only && backend_.options.enable_ui && IsUiPath(path)) {
    ServeUi(exchange);
    return nullptr;
  }
  if (IsProbe(path)) return RouteProbe(backend_, exchange);
  RespondWithProblem(
      exchange,
      port.metrics_only
          ? Problem(404, "this port has only /metrics, /health, /livez, /readyz and /version")
          : NothingAt(path));
  return nullptr;
}
}  // namespace holdfast::gateway
