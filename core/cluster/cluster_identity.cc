#include "core/cluster/cluster_identity.h"

#include "core/base/checksum.h"
#include "core/storage/files.h"

namespace holdfast {
Result<ClusterIdentity> ClusterIdentity::Decode(storage::MemberIdentity stored) {
  ClusterIdentity identity{std::move(stored), {}, {}};
  std::optional<Membership> founders;
  if (identity.record.ParseFromString(identity.stored.bootstrap_record))
    founders = Membership::Decode(identity.record.founders());
  if (!founders) return storage::Damage("identity", "its record of the founders cannot be read");
  identity.founders = std::move(*founders);
  return identity;
}

std::uint64_t ClusterIdentity::Token(const MemberOptions& options) const {
  if (record.token() != 0) return record.token();
  // As in etcd, a member that was added by hand need not have been given the token.
  const bool given = stored.token != MemberOptions().initial_cluster_token ||
                     options.self_managed() || founders.Find(stored.member) != nullptr;
  return given ? Checksum(stored.token) : 0;
}
}  // namespace holdfast
