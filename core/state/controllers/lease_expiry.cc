#include "core/state/controllers/lease_expiry.h"

#include "core/api/lease_ttl.h"
#include "core/state/store/deletion.h"

namespace holdfast {
std::optional<ClusterTime> ExpiryCutoff(const Store& store, ClusterTime now) {
  const ClusterTime cutoff = now - kLeaseGrace;
  // The command would hold up the log until the rewrite is over.
  if (DueLeasesMeetRewrite(store, cutoff)) return std::nullopt;
  const bool due = (store.LeasesExpire() && store.leases.Due(cutoff)) ||
                   store.sessions.AnyDue(cutoff) || store.logins.AnyDue(cutoff) ||
                   store.loads.AnyDue(cutoff) || store.access.next_token_expiry() <= cutoff;
  return due && cutoff >= ClusterTime() ? std::optional(cutoff) : std::nullopt;
}
}  // namespace holdfast
