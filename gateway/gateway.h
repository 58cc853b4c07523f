#pragma once
#include <functional>
#include <memory>
#include <vector>

#include "core/api/service.h"
#include "core/base/logger.h"
#include "core/base/result.h"
#include "core/io/loop.h"
#include "gateway/common/options.h"
#include "tls/context.h"

namespace holdfast {
// Listens for clients, and turns each of their protocols into Calls on a Service: gRPC, etcd's JSON
// gateway, /v1, v2, and the health and metrics pages. It implements Lock and Election itself, from
// other calls made with the caller's credentials. The Service decides access; the gateway decides
// only which web pages may reach it. Use it on the loop's thread, which is also the only thread
// that calls the Service. Destroying it cancels every call at once.
class Gateway {
 public:
  // Makes what an I/O thread calls, which may answer some calls itself and pass others to
  // `service`.
  using ThreadService = std::function<std::unique_ptr<Service>(Loop& loop, Service& service)>;

  // `loop`, `service` and `log` must outlive it, and with I/O threads `log` must suit any thread.
  // `tls` may be null if no URL asks for TLS. The error names the address that could not be opened,
  // and why.
  static Result<std::unique_ptr<Gateway>> Start(
      Loop& loop, Service& service, Logger& log, GatewayOptions options,
      const std::shared_ptr<const tls::Context>& tls = nullptr,
      const ThreadService& per_thread = {});
  virtual ~Gateway() = default;

  // The listen URLs, then the metrics URLs, with the ports that were chosen for port 0.
  [[nodiscard]] virtual std::vector<Url> urls() const = 0;

  // Stops listening, ends streams so that their clients go elsewhere, and lets other calls finish.
  // `done` runs from the loop when no connection is left, or after drain_timeout.
  virtual void Drain(std::function<void()> done) = 0;
};
}  // namespace holdfast
