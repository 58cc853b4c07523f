#pragma once
#include <cstdint>

#include "core/state/store/store.h"

namespace holdfast {
enum class LeaseUse : std::uint8_t { kSee, kListKeys, kAttach, kRenew, kRevoke };

// Who may use a lease. A tenant's leases are its own, and it may use no other user's. Beyond that
// etcd's rule holds: the caller must have the matching right to every key on the lease.
Status AuthorizeLease(const Store& store, const Identity& who, LeaseId id, const Lease& lease,
                      LeaseUse use);
}  // namespace holdfast
