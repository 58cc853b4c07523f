#pragma once
#include <optional>
#include <string_view>

#include "tests/sim/checks/kv_model.h"
#include "tests/sim/workload/clients.h"

namespace holdfast::sim {
struct TenantAccount {
  CredentialsPtr credentials;
  TenantQuota quota;
};

// Turns auth on in a settled cluster, sets `cluster.root`, and adds a tenant with a small quota.
// It returns once every member's disk knows all that to be committed.
std::optional<TenantAccount> EnableAuth(Cluster& cluster);

// Callers without the right to what they ask: anonymous ones, the tenant outside its prefix, and
// the holder of a root token that has just been revoked. None may get anything but an error.
class UnauthorizedClients {
 public:
  UnauthorizedClients(Cluster& cluster, Clients& clients, CredentialsPtr tenant);

 private:
  void CallAtRandom();
  void CycleRootToken();
  void Watch(const CredentialsPtr& caller, std::string_view who);
  void ChangeMembership(const CredentialsPtr& caller, std::string_view who);
  void Expect(Method method, const std::string& request, const CredentialsPtr& caller,
              std::string_view who);
  void Report(Method method, std::string_view who);

  Cluster& cluster_;
  Random& random_;
  Clients& clients_;
  CredentialsPtr anonymous_ = std::make_shared<Credentials>();
  CredentialsPtr tenant_;
};
}  // namespace holdfast::sim
