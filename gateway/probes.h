#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gateway/http/exchange.h"
#include "gateway/subcall.h"

// The pages for monitoring: /version, /health, /livez, /readyz and /metrics.
namespace holdfast::gateway {
struct Health {
  [[nodiscard]] bool corrupt() const;
  // A full store still serves reads and deletes, so it stays ready.
  [[nodiscard]] bool ready() const { return problem.empty() && !corrupt(); }

  std::string problem;  // Empty when reads work.
  std::vector<std::string> alarms;
};

// A failure to answer in time is a problem too.
void AskHealth(Subcall& call, bool serializable, std::function<void(const Health&)> done);

bool IsProbe(std::string_view path);
std::unique_ptr<Responder> RouteProbe(const Backend& backend, Exchange& exchange);
}  // namespace holdfast::gateway
