#pragma once
#include <memory>

#include "gateway/backend.h"
#include "gateway/grpc/grpc.h"
#include "gateway/http/link.h"
#include "gateway/json/etcd_api.h"
#include "gateway/recipes/recipes.h"
#include "gateway/v2/api.h"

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
  const Backend inner_;
  Recipes recipes_;
  const Backend backend_;  // The same, with Lock and Election added to its Service.
  GrpcApi grpc_;
  EtcdJsonApi etcd_json_;
  V2Api v2_;
};
}  // namespace holdfast::gateway
