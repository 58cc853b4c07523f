#pragma once
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string_view>
#include <vector>

#include "gateway/relay.h"

namespace holdfast::gateway {
// gRPC over an HTTP/2 Exchange: every Method, and gRPC's own health and reflection services.
class GrpcApi {
 public:
  explicit GrpcApi(const Backend& backend);

  static bool IsGrpc(const Request& request);
  std::unique_ptr<Responder> Route(Exchange& exchange);

 private:
  void Add(std::string_view path, CallShape shape, std::unique_ptr<Service> service);

  const Backend& backend_;
  absl::flat_hash_map<std::string_view, Target, std::hash<std::string_view>> targets_;
  std::vector<std::unique_ptr<Service>> own_services_;
};

// grpc.health.v1's Check, or with `watch` its Watch.
std::unique_ptr<Service> MakeHealthService(const Backend& backend, bool watch);
// grpc.reflection's ServerReflectionInfo, which is the same in v1 and v1alpha.
std::unique_ptr<Service> MakeReflectionService();
// "etcdserverpb.KV" and the like, sorted.
const std::vector<std::string>& ServiceNames();
}  // namespace holdfast::gateway
