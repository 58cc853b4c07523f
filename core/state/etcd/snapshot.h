#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "core/api/etcd/permission.pb.h"
#include "core/state/etcd/bolt_file.h"
#include "core/state/store/snapshot.h"

// The state in a snapshot of etcd 3.4 to 3.6. That is a bbolt database, to which `etcdctl snapshot
// save` appends a SHA-256. A copy of a member's file member/snap/db has none.
namespace holdfast::etcd {
enum class Hash : std::uint8_t { kMatches, kDiffers, kMissing };
// Reads the whole file. Nothing else can tell that a value has been altered.
Result<Hash> CheckHash(storage::File& file);

// The keys with their history, the leases, the users and the roles, on their way into our snapshot
// format. The values stay in the file, which is read once by Load and once by Write. So it takes
// less memory than the state will.
class State {
 public:
  // The file must outlive it.
  explicit State(BoltFile file) : file_(std::move(file)) {}

  // Checks the whole state. With a `jump` above 0, the revision rises by that much and is
  // compacted. Leases run from time zero.
  Status Load(std::int64_t jump);
  // etcd has no key that signs logins, so a state with auth on must be given one.
  void SetSigningKey(std::string key);
  // Gives `take` the chunks, of about `size` bytes.
  Status Write(std::size_t size, StateWriter::TakeChunk take) const;

  [[nodiscard]] Revision revision() const { return store_.keys->revision(); }
  [[nodiscard]] std::uint64_t keys() const { return keys_; }
  // What it will take in a member.
  [[nodiscard]] std::int64_t bytes() const { return store_.bytes() + record_bytes_; }
  [[nodiscard]] std::uint64_t digest() const { return DigestWithRecords(store_, live_sum_); }
  // For the operator.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Status LoadKeys(std::int64_t jump);
  void AddLiveKey(const Record& record);

  BoltFile file_;
  Store store_;             // All but the records.
  std::vector<bool> kept_;  // Whether each change is part of the state, the newest first.
  std::uint64_t kept_sum_ = 0;
  std::uint64_t live_sum_ = 0;
  std::uint64_t keys_ = 0;
  std::int64_t record_bytes_ = 0;
  std::size_t missing_leases_ = 0;
  std::vector<std::string> warnings_;
};

Result<AccessTables> ReadAccess(const BoltFile& file);

// Older releases of etcd took grants that newer ones refuse, and can hold one range twice.
void AddGrant(Role& role, const authpb::Permission& grant);
}  // namespace holdfast::etcd
