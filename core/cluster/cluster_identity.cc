#include "core/cluster/cluster_identity.h"

#include "core/base/checksum.h"
#include "core/storage/files.h"

namespace holdfast {
Result<ClusterIdentity> ClusterIdentity::Decode(storage::MemberIdentity stored) {
  ClusterIdentity identity{std::move(stored), {}, {}, {}};
  std::optional<Membership> founders;
  if (identity.record.ParseFromString(identity.stored.bootstrap_record))
    founders = Membership::Decode(identity.record.founders());
  if (!founders) return storage::Damage("identity", "its record of the founders cannot be read");
  identity.founders = std::move(*founders);
  identity.predecessor =
      Membership::Decode(identity.record.predecessor_members()).value_or(Membership());
  return identity;
}

std::uint64_t ClusterIdentity::Token() const {
  if (record.token() != 0) return record.token();
  // The first release let members in without the token, so only a founder's default counts.
  const bool given = stored.token != MemberOptions().initial_cluster_token ||
                     founders.Find(stored.member) != nullptr;
  return given ? Checksum(stored.token) : 0;
}
}  // namespace holdfast
