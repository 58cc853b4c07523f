#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/state/store/store.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
// The first half of a write: against the state as it was before, it picks the branches and finds
// whatever would fail. Running the same requests in the same order then cannot. They must outlive
// it.
class TxnPlan {
 public:
  // The most that its ranges and its deletes with prev_kv may read, as nothing is sliced.
  static constexpr std::int64_t kMaxReadBytes = 256 << 20;
  // Nor may it walk a large range again and again: all its ranges together may cover only this many
  // keys beyond a few times the largest.
  static constexpr std::int64_t kSpareKeys = 1'000'000;
  static constexpr std::int64_t kWalks = 4;
  // A walk in the past also passes keys that have come and gone since. Members free those at
  // different times, so they cannot be counted, and the walks are instead.
  static constexpr int kMaxPastWalks = 128;

  TxnPlan(const Store& store, const Identity& who) : store_(store), who_(who) {}

  Status Add(const etcdserverpb::PutRequest& put);
  Status Add(const etcdserverpb::DeleteRangeRequest& erase);
  Status Add(const etcdserverpb::TxnRequest& txn);
  // After the last Add. A write passes if it leaves a tenant within its quotas, or no further over.
  Status CheckQuotas() const;
  // After the last Add, for a tenant: the memory of what it puts, less what it replaces or deletes.
  [[nodiscard]] SpaceRequest NetGrowth() const;

  // For running it: whether the next transaction succeeds, and what the key of the next put with
  // ignore_value or ignore_lease held.
  bool NextBranch() { return branches_[next_branch_++]; }
  const Record& NextKept() { return *kept_[next_kept_++]; }

 private:
  struct Growth {
    const Access::NamedTenant* tenant;  // Null unless a tenant with quotas owns the key.
    std::string key;
    std::int64_t size;
    const Lease* lease;
  };

  Status Add(const etcdserverpb::RangeRequest& range);
  Result<bool> Holds(const etcdserverpb::Compare& compare);
  // `limit` is 0 if the walk cannot stop early.
  Status Walk(const KeyRange& range, Revision revision, std::int64_t limit = 0);
  Status Read(std::int64_t bytes);
  [[nodiscard]] const Record* Replaced(const Growth& put) const;
  [[nodiscard]] Totals ChangeOf(const Access::NamedTenant& tenant) const;

  const Store& store_;
  const Identity& who_;
  std::vector<bool> branches_;
  std::size_t next_branch_ = 0;
  std::vector<const Record*> kept_;
  std::size_t next_kept_ = 0;
  std::vector<Growth> growth_;
  KeySet deleted_;
  // What the transaction has put so far, which its later ranges read too. Most have none, so the
  // puts are sorted only when one comes.
  std::vector<std::pair<const std::string*, std::int64_t>> unsorted_puts_;
  std::map<std::string, std::int64_t, std::less<>> put_sizes_;
  std::int64_t read_bytes_ = 0;
  std::int64_t walked_ = 0;
  std::int64_t longest_walk_ = 0;
  int past_walks_ = 0;
};

// The key as it is stored. `room` holds it if it is not `key` itself.
std::string_view StoredKey(const Identity& who, const std::string& key, std::string& room);
}  // namespace holdfast
