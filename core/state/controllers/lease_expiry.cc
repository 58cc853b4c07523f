#include "core/state/controllers/lease_expiry.h"

#include "core/api/lease_ttl.h"

namespace holdfast {
std::optional<ClusterTime> ExpiryCutoff(const Store& store, ClusterTime now) {
  const ClusterTime cutoff = now - kLeaseGrace;
  const bool due = (store.LeasesExpire() && store.leases.Due(cutoff)) ||
                   store.sessions.AnyDue(cutoff) || store.logins.AnyDue(cutoff) ||
                   store.access.next_token_expiry() <= cutoff;
  return due && cutoff >= ClusterTime() ? std::optional(cutoff) : std::nullopt;
}
}  // namespace holdfast
