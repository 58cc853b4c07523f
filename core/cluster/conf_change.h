#pragma once
#include "core/cluster/cluster_view.h"

// The rules for a membership change that an operator or a joining member asks for. Each adds or
// removes at most one voter (thesis, 4.1).
namespace holdfast {
// The membership after the change, or why the leader refuses it.
Result<Membership> NextMembership(const ClusterView& cluster, const MemberOptions& options,
                                  const peer::ConfChange& change);
// Fails unless the voters that answer the leader would be a majority of `next`.
Status CheckMajority(const ClusterView& cluster, const Membership& next);
}  // namespace holdfast
