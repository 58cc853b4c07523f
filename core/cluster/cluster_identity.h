#pragma once
#include <cstdint>
#include <vector>

#include "core/env/member_options.h"
#include "core/peer/bootstrap_record.pb.h"
#include "core/raft/membership.h"
#include "core/storage/identity_file.h"

namespace holdfast {
// The clusters that this one was restored or recovered from, the nearest first.
inline std::vector<ClusterId> AncestorsOf(const holdfastpb::peer::BootstrapRecord& record) {
  std::vector<ClusterId> ancestors;
  for (const std::uint64_t id : record.ancestors()) ancestors.push_back(ClusterId{id});
  // The first release recorded only this.
  if (ancestors.empty() && record.predecessor() != 0)
    ancestors.push_back(ClusterId{record.predecessor()});
  return ancestors;
}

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
