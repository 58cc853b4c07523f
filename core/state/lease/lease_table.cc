#include "core/state/lease/lease_table.h"

#include "core/base/checksum.h"
#include "core/state/command/command.h"

namespace holdfast {
void LeaseTable::Account(const std::string& owner, Usage change) {
  Usage& usage = usage_[owner];
  usage = {usage.leases + change.leases, usage.keys + change.keys, usage.bytes + change.bytes};
  bytes_ += change.bytes;
  attached_keys_ += change.keys;
  if (usage.leases == 0) usage_.erase(owner);
}

void LeaseTable::Add(LeaseId id, Lease lease) {
  digest_ += Checksum(Encode(id, lease));
  by_deadline_.emplace(lease.deadline, id);
  Account(lease.owner, {1, 0, kBytesPerLease});
  by_owner_[lease.owner].insert(id);
  leases_.Add(id, std::move(lease));
}

void LeaseTable::Set(LeaseId id, std::int64_t ttl, ClusterTime deadline) {
  Lease* const found = leases_.Edit(id);
  HOLDFAST_CHECK(found != nullptr);
  Lease& lease = *found;
  digest_ -= Checksum(Encode(id, lease));
  by_deadline_.erase({lease.deadline, id});
  lease.ttl = ttl;
  lease.deadline = deadline;
  by_deadline_.emplace(lease.deadline, id);
  digest_ += Checksum(Encode(id, lease));
}

void LeaseTable::Renew(LeaseId id, ClusterTime now) {
  const std::int64_t ttl = all().at(id).ttl;
  Set(id, ttl, now + std::chrono::seconds(ttl));
}

Lease LeaseTable::Remove(LeaseId id) {
  Lease lease = leases_.Remove(id);
  const auto owned = by_owner_.find(lease.owner);
  owned->second.erase(id);
  if (owned->second.empty()) by_owner_.erase(owned);
  digest_ -= Checksum(Encode(id, lease));
  by_deadline_.erase({lease.deadline, id});
  Account(lease.owner, {-1, -std::ssize(lease.keys), -kBytesPerLease - lease.key_bytes});
  return lease;
}

void LeaseTable::Attach(LeaseId id, std::string_view key) {
  Lease* const lease = leases_.Edit(id);
  if (lease == nullptr || !lease->keys.emplace(key).second) return;
  lease->key_bytes += BytesToAttach(key);
  Account(lease->owner, {0, 1, BytesToAttach(key)});
}

void LeaseTable::Detach(LeaseId id, std::string_view key) {
  Lease* const lease = leases_.Edit(id);
  if (lease == nullptr || lease->keys.erase(key) == 0) return;
  lease->key_bytes -= BytesToAttach(key);
  Account(lease->owner, {0, -1, -BytesToAttach(key)});
}

const Lease* LeaseTable::Find(LeaseId id) const { return leases_.Find(id); }

const LeaseTable::Ids& LeaseTable::IdsOf(std::string_view owner) const {
  static const Ids none;
  const auto found = by_owner_.find(owner);
  return found != by_owner_.end() ? found->second : none;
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
  if (!reader.ok() || id == kNoLease || all().contains(id)) return false;
  Add(id, std::move(lease));
  return true;
}
}  // namespace holdfast
