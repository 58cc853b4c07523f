#pragma once
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/state/apply/compares.h"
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
  // Once the ranges that sort, filter or follow a delete cover more keys than this, they are
  // slow(). That decides whether a session keeps the answer.
  static constexpr std::int64_t kMaxSkippedKeys = 8192;

  // If it has been `estimated` (request_cost.h), the sizes of its ranges need not be measured. It
  // evaluates the compares that are not among `verdicts`.
  TxnPlan(const Store& store, const Identity& who, bool estimated, RangeVerdicts verdicts)
      : store_(store), who_(who), estimated_(estimated), verdicts_(std::move(verdicts)) {}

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
  [[nodiscard]] std::size_t writes() const { return written_.size(); }  // Puts and deletes.
  const Record& NextKept() { return *kept_[next_kept_++]; }
  // Whether any of the writes from the `first` up to the `end` may touch `range`.
  bool Writes(const KeyRange& range, std::size_t first, std::size_t end);
  // Whether a range is to be read in slices, however small its answer.
  [[nodiscard]] bool slow(const etcdserverpb::RangeRequest& range) const {
    return slow_.contains(&range);
  }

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
  const RangeVerdicts verdicts_;
  // The key and range_end of each write, and the same as ranges once Writes has needed them.
  absl::InlinedVector<std::pair<std::string_view, std::string_view>, 4> written_;
  std::vector<KeyRange> written_ranges_;
  bool deletes_range_ = false;
  std::int64_t skipped_ = 0;
  std::set<const etcdserverpb::RangeRequest*> slow_;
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
