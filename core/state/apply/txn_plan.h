#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/state/store/store.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
// Checks a write before any of it is executed. Against the state as it was before the write, it
// picks the branches and finds whatever would fail. Executing the same requests in the same order
// then cannot fail. The requests must outlive the plan.
class TxnPlan {
 public:
  // These limits are part of what a log entry does, so they may never change. Commands with Limits
  // are held to tighter ones first (request_cost.h). This one bounds the bytes that a write's
  // ranges and its deletes with prev_kv may read.
  static constexpr std::int64_t kMaxReadBytes = 256 << 20;
  // All its ranges together may cover kSpareKeys keys more than kWalks times the largest of them.
  static constexpr std::int64_t kSpareKeys = 1'000'000;
  static constexpr std::int64_t kRescans = 4;
  // A scan at a past revision also passes keys that were created and deleted since. Members free
  // those at different times, so the limit is on the number of such scans.
  static constexpr int kMaxPastScans = 128;

  // If it has been `estimated` (request_cost.h), the sizes of its ranges need not be measured.
  TxnPlan(const Store& store, const Identity& who, bool estimated)
      : store_(store), who_(who), estimated_(estimated) {}

  Status Add(const etcdserverpb::PutRequest& put);
  Status Add(const etcdserverpb::DeleteRangeRequest& erase);
  Status Add(const etcdserverpb::TxnRequest& txn);
  // After the last Add. A write passes if it leaves a tenant within its quotas, or no further over.
  Status CheckQuotas() const;
  // After the last Add, for a tenant: the memory of what it puts, less what it replaces or deletes.
  [[nodiscard]] SpaceRequest NetGrowth() const;

  // For executing the write: whether the next transaction succeeds, and the old record of the next
  // put with ignore_value or ignore_lease.
  bool NextBranch() { return branches_[next_branch_++]; }
  [[nodiscard]] std::size_t writes() const { return writes_; }  // Puts and deletes.
  const Record& NextKept() { return *kept_[next_kept_++]; }

 private:
  struct PlannedPut {
    const Access::NamedTenant* tenant;  // Null unless a tenant with quotas owns the key.
    std::string key;
    std::int64_t size;
    const Lease* lease;
  };

  Status Add(const etcdserverpb::RangeRequest& range);
  Result<bool> Holds(const etcdserverpb::Compare& compare);
  // `limit` is 0 if the scan cannot stop early.
  Status CountScan(const KeyRange& range, Revision revision, std::int64_t limit = 0);
  Status Read(std::int64_t bytes);
  [[nodiscard]] const Record* Replaced(const PlannedPut& put) const;
  [[nodiscard]] Totals ChangeOf(const Access::NamedTenant& tenant) const;

  const Store& store_;
  const Identity& who_;
  const bool estimated_;
  std::size_t writes_ = 0;
  std::vector<bool> branches_;
  std::size_t next_branch_ = 0;
  std::vector<const Record*> kept_;
  std::size_t next_kept_ = 0;
  std::vector<PlannedPut> puts_;
  KeySet deleted_;
  // The keys and sizes that the transaction has put so far, which its later ranges read too. Few
  // transactions have such ranges, so the puts are sorted only when one comes.
  std::vector<std::pair<const std::string*, std::int64_t>> unsorted_puts_;
  std::map<std::string, std::int64_t, std::less<>> put_sizes_;
  std::int64_t read_bytes_ = 0;
  std::int64_t scanned_ = 0;
  std::int64_t longest_scan_ = 0;
  int past_scans_ = 0;
};

// The key as it is stored, with a jailed tenant's prefix. `buffer` holds it if it is not `key`
// itself.
std::string_view StoredKey(const Identity& who, const std::string& key, std::string& buffer);
}  // namespace holdfast
