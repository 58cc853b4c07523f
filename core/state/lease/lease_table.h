#pragma once
#include <absl/container/btree_set.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/lease_ttl.h"
#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/state/lease/pinnable_map.h"

namespace holdfast {
struct Lease {
  std::int64_t ttl = 0;  // In seconds.
  ClusterTime deadline;
  std::string owner;  // The user who asked for it; empty if auth was off.
  absl::btree_set<std::string, std::less<>> keys;
  std::int64_t key_bytes = 0;  // What attaching them takes.
};

// Every lease, with its keys. It deletes nothing by itself: a lease past its deadline lives, and
// can be renewed, until a command removes it.
class LeaseTable {
 public:
  using Map = PinnableMap<LeaseId, Lease>;
  using Ids = absl::btree_set<LeaseId>;
  // What one user's leases take.
  struct Usage {
    std::int64_t leases = 0;
    std::int64_t keys = 0;
    std::int64_t bytes = 0;  // In this table, so without the keys' records.
  };

  static constexpr std::int64_t kBytesPerLease = 160;
  static std::int64_t BytesToAttach(std::string_view key) { return std::ssize(key) + 48; }

  // The id must be free.
  void Add(LeaseId id, Lease lease);
  // For these three, the lease must exist.
  void Set(LeaseId id, std::int64_t ttl, ClusterTime deadline);
  void Renew(LeaseId id, ClusterTime now);
  Lease Remove(LeaseId id);
  // These ignore a missing lease, so that a replica which has lost one keeps running until it is
  // repaired.
  void Attach(LeaseId id, std::string_view key);
  void Detach(LeaseId id, std::string_view key);

  [[nodiscard]] const Lease* Find(LeaseId id) const;
  [[nodiscard]] const std::map<LeaseId, Lease>& all() const { return leases_.all(); }
  [[nodiscard]] const Ids& IdsOf(std::string_view owner) const;
  // Reads the leases as they are now, in slices.
  [[nodiscard]] Map::Reader Pin(Map::MakeImage make) const { return {leases_, make}; }
  [[nodiscard]] Usage UsageOf(std::string_view user) const;
  [[nodiscard]] std::int64_t OwnedBy(std::string_view user) const { return UsageOf(user).leases; }
  // The lease that has been due the longest, if any is by `time`.
  [[nodiscard]] std::optional<LeaseId> Due(ClusterTime time) const;
  [[nodiscard]] const auto& by_deadline() const { return by_deadline_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] std::int64_t attached_keys() const { return attached_keys_; }
  // The digest leaves out the keys, as their records name their lease.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  // One lease without its keys, for a snapshot.
  static std::string Encode(LeaseId id, const Lease& lease);
  bool Restore(std::string_view encoded);

 private:
  void Account(const std::string& owner, Usage change);

  Map leases_;
  std::map<std::string, Ids, std::less<>> by_owner_;
  absl::btree_set<std::pair<ClusterTime, LeaseId>> by_deadline_;
  std::map<std::string, Usage, std::less<>> usage_;
  std::int64_t bytes_ = 0;
  std::int64_t attached_keys_ = 0;
  std::uint64_t digest_ = 0;
};
}  // namespace holdfast
