#pragma once
#include <cstdint>

#include "core/env/member_options.h"
#include "core/peer/ancestors.h"
#include "core/raft/membership.h"
#include "core/storage/identity_file.h"

namespace holdfast {
// What a member's identity file says of its cluster, decoded. It never changes.
struct ClusterIdentity {
  storage::MemberIdentity stored;
  holdfastpb::peer::BootstrapRecord record;
  Membership founders;
  Membership predecessor;  // Of the cluster that it was recovered to replace, if any.

  static Result<ClusterIdentity> Decode(storage::MemberIdentity stored);
  // The checksum of the cluster's --initial-cluster-token, or zero if this member cannot know it.
  [[nodiscard]] std::uint64_t Token() const;
};
}  // namespace holdfast
