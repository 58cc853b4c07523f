#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gateway/http/exchange.h"
#include "gateway/rpc/service_client.h"

// The pages for monitoring: /version, /health, /livez, /readyz and /metrics.
namespace holdfast::gateway {
struct Health {
  [[nodiscard]] bool corrupt() const;
  // A full store still serves reads and deletes, so it stays ready.
  [[nodiscard]] bool ready() const { return problem.empty() && !corrupt(); }

  std::string problem;  // Empty when reads work.
  std::vector<std::string> alarms;
};

// Calls the Health RPC. An error or a timeout is reported in Health::problem.
void AskHealth(ServiceClient& call, bool serializable, std::function<void(const Health&)> done);

bool IsProbe(std::string_view path);
// Takes a GET or HEAD whose path IsProbe.
std::unique_ptr<Responder> RouteProbe(const Backend& backend, Exchange& exchange);
}  // namespace holdfast::gateway
