#pragma once
#include <memory>

#include "gateway/backend.h"
#include "gateway/http/link.h"
#include "gateway/recipes/recipes.h"
#include "gateway/v2/turns.h"

namespace holdfast::gateway {
// Gives each request to the API that it is for, once the browser protections have let it in.
class Router {
 public:
  explicit Router(const Backend& backend);

  // Null if it has answered already.
  std::unique_ptr<Responder> Route(Exchange& exchange, const Port& port);
  // Whether nothing is left to clean up after callers that have gone.
  [[nodiscard]] bool idle() const { return recipes_.idle(); }

 private:
  Recipes recipes_;
  const Backend backend_;  // Its Service is the one above, which adds Lock and Election.
  v2::Turns v2_locks_;
};
}  // namespace holdfast::gateway
