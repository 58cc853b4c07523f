#pragma once
#include "core/peer/peer_transport.h"

namespace holdfast {
// Two clusters have met. Returns whether `own` must stop serving. Given the same two the other way
// round, it is never true for both.
//
// Of two duplicates the original goes on, unless the other has outlived it: it has at least three
// voters, no fewer than the original, and has worked for longer. Clusters that merely share an
// address, one after the other, are no duplicates. Only a cluster with a leader can end another.
bool MustStopAsDuplicate(const peer::ClusterDescriptor& own, const peer::ClusterDescriptor& other);
}  // namespace holdfast
