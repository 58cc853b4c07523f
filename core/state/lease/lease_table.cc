#include "core/state/lease/lease_table.h"

#include "core/base/checksum.h"
#include "core/state/command/command.h"

namespace holdfast {
namespace {
constexpr std::size_t kLeaseCost = 160;
constexpr std::size_t kKeyCost = 48;
}  // namespace

void LeaseTable::Add(LeaseId id, Lease lease) {
  digest_ += Checksum(Encode(id, lease));
  bytes_ += kLeaseCost;
  by_deadline_.emplace(lease.deadline, id);
  ++owned_[lease.owner];
  HOLDFAST_CHECK(leases_.emplace(id, std::move(lease)).second);
}

void LeaseTable::Set(LeaseId id, std::int64_t ttl, ClusterTime deadline) {
  Lease& lease = leases_.at(id);
  digest_ -= Checksum(Encode(id, lease));
  by_deadline_.erase({lease.deadline, id});
  lease.ttl = ttl;
  lease.deadline = deadline;
  by_deadline_.emplace(lease.deadline, id);
  digest_ += Checksum(Encode(id, lease));
}

void LeaseTable::Renew(LeaseId id, ClusterTime now) {
  const std::int64_t ttl = leases_.at(id).ttl;
  Set(id, ttl, now + std::chrono::seconds(ttl));
}

Lease LeaseTable::Remove(LeaseId id) {
  Lease lease = std::move(leases_.at(id));
  leases_.erase(id);
  digest_ -= Checksum(Encode(id, lease));
  bytes_ -= kLeaseCost;
  for (const std::string& key : lease.keys) bytes_ -= key.size() + kKeyCost;
  by_deadline_.erase({lease.deadline, id});
  if (--owned_[lease.owner] == 0) owned_.erase(lease.owner);
  return lease;
}

void LeaseTable::Attach(LeaseId id, std::string_view key) {
  const auto lease = leases_.find(id);
  if (lease != leases_.end() && lease->second.keys.emplace(key).second)
    bytes_ += key.size() + kKeyCost;
}

void LeaseTable::Detach(LeaseId id, std::string_view key) {
  const auto lease = leases_.find(id);
  if (lease != leases_.end()) bytes_ -= lease->second.keys.erase(key) * (key.size() + kKeyCost);
}

const Lease* LeaseTable::Find(LeaseId id) const {
  const auto found = leases_.find(id);
  return found != leases_.end() ? &found->second : nullptr;
}

std::int64_t LeaseTable::OwnedBy(std::string_view user) const {
  const auto found = owned_.find(user);
  return found != owned_.end() ? found->second : 0;
}

std::optional<LeaseId> LeaseTable::Due(ClusterTime time) const {
  if (by_deadline_.empty() || by_deadline_.begin()->first > time) return std::nullopt;
  return by_deadline_.begin()->second;
}

std::string LeaseTable::Encode(LeaseId id, const Lease& lease) {
  std::string out;
  AppendFixed(out, id);
  AppendVarint(out, static_cast<std::uint64_t>(lease.ttl));
  AppendTime(out, lease.deadline);
  AppendSized(out, lease.owner);
  return out;
}

bool LeaseTable::Restore(std::string_view encoded) {
  ByteReader reader(encoded);
  const auto id = reader.Fixed<LeaseId>();
  Lease lease{static_cast<std::int64_t>(reader.Varint()),
              ReadTime(reader),
              std::string(reader.Sized()),
              {}};
  if (!reader.ok() || id == kNoLease || leases_.contains(id)) return false;
  Add(id, std::move(lease));
  return true;
}
}  // namespace holdfast
