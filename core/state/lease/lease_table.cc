#include "core/state/lease/lease_table.h"

#include "core/base/checksum.h"
#include "core/state/command/command.h"

namespace holdfast {
void LeaseTable::Account(const std::string& owner, Usage change) {
  Usage& usage = usage_[owner];
  usage = {usage.leases + change.leases, usage.keys + change.keys, usage.bytes + change.bytes};
  bytes_ += change.bytes;
  if (usage.leases == 0) usage_.erase(owner);
}

void LeaseTable::Add(LeaseId id, Lease lease) {
  digest_ += Checksum(Encode(id, lease));
  by_deadline_.emplace(lease.deadline, id);
  Account(lease.owner, {1, 0, kBytesPerLease});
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
  by_deadline_.erase({lease.deadline, id});
  Usage change{-1, -static_cast<std::int64_t>(lease.keys.size()), -kBytesPerLease};
  for (const std::string& key : lease.keys) change.bytes -= BytesToAttach(key);
  Account(lease.owner, change);
  return lease;
}

void LeaseTable::Attach(LeaseId id, std::string_view key) {
  const auto lease = leases_.find(id);
  if (lease == leases_.end() || !lease->second.keys.emplace(key).second) return;
  Account(lease->second.owner, {0, 1, BytesToAttach(key)});
}

void LeaseTable::Detach(LeaseId id, std::string_view key) {
  const auto lease = leases_.find(id);
  if (lease == leases_.end() || lease->second.keys.erase(key) == 0) return;
  Account(lease->second.owner, {0, -1, -BytesToAttach(key)});
}

const Lease* LeaseTable::Find(LeaseId id) const {
  const auto found = leases_.find(id);
  return found != leases_.end() ? &found->second : nullptr;
}

LeaseTable::Usage LeaseTable::UsageOf(std::string_view user) const {
  const auto found = usage_.find(user);
  return found != usage_.end() ? found->second : Usage();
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
