#pragma once
#include <cstdint>

#include "core/state/store/store.h"

// The limits on what a tenant may store: its own quotas, and its share of the cluster's.
namespace holdfast {
// The totals of all its prefixes.
Totals UsageOf(const Store& store, const Tenant& tenant);
// The same for a caller, or zeros if it is no tenant.
Totals UsageOf(const Store& store, const Identity& who);

// A change passes if it leaves the tenant within --max-keys and --max-bytes, or no further over.
Status CheckKeyQuotas(const Store& store, const Access::NamedTenant& tenant, const Totals& change);
// Whether the caller may have one more lease.
Status CheckLeaseQuota(const Store& store, const Identity& who);

// The largest key and value that count as a lock's, if they are on the tenant's own lease.
constexpr std::int64_t kMaxLockBytes = 1024;

struct SpaceRequest {
  std::int64_t bytes = 0;     // By which the store would grow.
  bool for_locks = false;     // All of that is leases, and small keys on them.
  bool with_history = false;  // History counts as used. Such a check differs between members.
};

// A tenant may grow until it holds four times what is still free of the cluster's `quota`. So it
// can take 80% of the room that it finds, and the rest stays for smaller tenants and for root,
// whatever the tenants' own quotas add up to. Leases and locks are weighed apart from other keys,
// so that a large tenant can take locks after another has filled the store. Passes all but tenants.
Status CheckClusterShare(const Store& store, const Identity& who, SpaceRequest request,
                         std::int64_t quota);
}  // namespace holdfast
