#pragma once
#include "core/peer/peer_transport.h"

namespace holdfast {
// Two clusters have met. Returns whether `own` was founded in the place of `other`, and so must
// stop serving. Given the same two claims the other way round, it is never true for both.
//
// Clusters that merely share an address, one after the other, leave each other alone. So do all
// clusters while the other has no leader: only a working majority can end a cluster.
bool IsDuplicate(const peer::Claim& own, const peer::Claim& other);
}  // namespace holdfast
