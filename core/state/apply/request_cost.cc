#include "core/state/apply/request_cost.h"

#include <algorithm>

#include "core/api/etcd/kv.pb.h"
#include "core/state/apply/txn_plan.h"
#include "core/state/mvcc/reads/range_answer.h"
#include "core/state/store/deletion.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// The work of each thing, as a multiple of copying one byte.
constexpr std::int64_t kOperationWork = 1024;
constexpr std::int64_t kRangeWork = 3072;  // Finding both ends of a range in the index.
constexpr std::int64_t kVisitWork = 128;
constexpr std::int64_t kSkipWork = 32;  // Passing a deleted key, or a key of a lease.
constexpr std::int64_t kDeleteWork = 256;
constexpr std::int64_t kSortFactor = 16;
constexpr std::int64_t kBytesCheckedPerUnit = 8;
// A compare, or a range that covers more keys, is judged by its totals. A key then counts as this
// long at most, and a record that a limit lets through as this large.
constexpr std::int64_t kMaxVisitedKeys = 1024;
constexpr std::int64_t kLongKeyBytes = 64;
constexpr std::int64_t kLargeRecordBytes = 2 << 20;
// This many operations are too few for the sizes of neighbouring keys to matter.
constexpr int kFewOperations = 4;

class CostEstimator {
 public:
  CostEstimator(const Store& store, const Identity& who, EstimateOptions options)
      : store_(store), keys_(*store.keys), who_(who), options_(options) {}

  template <typename Request>
  RequestCost Estimate(const Request& request) {
    Add(request);
    return cost_;
  }

 private:
  void Add(const pb::TxnRequest& txn) {
    ++depth_;
    for (const pb::Compare& compare : txn.compare()) Add(compare);
    for (const auto* branch : {&txn.success(), &txn.failure()}) {
      for (const pb::RequestOp& op : *branch) {
        if (op.has_request_range()) Add(op.request_range());
        if (op.has_request_put()) Add(op.request_put());
        if (op.has_request_delete_range()) Add(op.request_delete_range());
        if (op.has_request_txn()) Add(op.request_txn());
      }
    }
    --depth_;
  }

  void Add(const pb::Compare& compare) {
    const KeyRange range = who_.Locate(KeyRange::FromWire(compare.key(), compare.range_end()));
    const bool values = compare.target() == pb::Compare::VALUE;
    if (!BeginOperation(range) || (range.single() && !values)) return;
    const Totals all = keys_.tree().Sum(range);
    cost_.work += all.keys * kVisitWork + BytesRead(all, values) / kBytesCheckedPerUnit;
  }

  void Add(const pb::RangeRequest& request) {
    const Result<RangeQuery> query = RangeQuery::From(request);
    if (!query.ok()) return;
    const KeyRange range = who_.Locate(query->range);
    if (!BeginOperation(range) || !keys_.CheckReadable(range, query->revision).ok()) return;
    // At a past revision, or after a delete, even counting visits the keys.
    const bool newest = query->revision == Revision();
    if (newest && query->count_only && !deletes_) return;
    const bool stops_early = newest && query->in_key_order() && !query->filters() && !deletes_;
    const std::int64_t factor = query->in_key_order() ? 1 : query->limit == 1 ? 2 : kSortFactor;
    std::int64_t count = 0;
    std::int64_t total = 0;
    std::int64_t largest = 0;
    const auto visit = [&](const Record& record) {
      cost_.work += factor * VisitWork(record, query->reads_values());
      // The first record past the limit is read too, to learn that there are more.
      if (stops_early && query->limit > 0 && count == query->limit) return false;
      const std::int64_t size = query->keys_only ? std::ssize(record.key()) : PayloadSize(record);
      total += size;
      largest = std::max(largest, size);
      ++count;
      return true;
    };
    const bool few = stops_early && query->limit > 0 && query->limit <= kMaxVisitedKeys;
    const Totals all = newest && !few && !range.single() ? keys_.tree().Sum(range) : Totals();
    const bool visits_all = !stops_early || query->limit == 0 || query->limit >= all.keys;
    if (all.keys > kMaxVisitedKeys && visits_all) {
      count = all.keys;
      total = BytesRead(all, !query->keys_only);
      largest = std::min(total, kLargeRecordBytes);
      cost_.work += factor * (all.keys * kVisitWork + total / kBytesCheckedPerUnit);
    } else {
      Visit(range, newest ? keys_.revision() : query->revision, visit);
    }
    if (query->count_only) return;
    const bool cut = query->limit > 0 && query->limit <= count;
    AddAnswer(cut ? std::min(total, query->limit * largest) : total);
    // The range may also hold what the transaction has put.
    if (newest) AddAnswer(range.single() ? largest_put_ : cost_.stored);
  }

  void Add(const pb::PutRequest& put) {
    std::string buffer;
    const std::string_view key = StoredKey(who_, put.key(), buffer);
    std::int64_t size = std::ssize(key) + std::ssize(put.value());
    if (depth_ > 0) {
      AddLookup(key);
      AddLeaseCheck(LeaseId{put.lease()});
    }
    const KeyVersions* versions =
        put.ignore_value() || put.prev_kv() ? keys_.tree().Find(key) : nullptr;
    if (const Record* old = versions != nullptr ? versions->At(keys_.revision()) : nullptr) {
      if (put.prev_kv()) AddAnswer(PayloadSize(*old));
      if (put.ignore_value()) {
        size = PayloadSize(*old);
        cost_.work += size;
      }
    }
    largest_put_ = std::max(largest_put_, size);
    cost_.stored += size + Totals::kOverhead;
    if (put.lease() != 0) cost_.stored += LeaseTable::BytesToAttach(key);
  }

  void Add(const pb::DeleteRangeRequest& erase) {
    const KeyRange range = who_.Locate(KeyRange::FromWire(erase.key(), erase.range_end()));
    deletes_ = true;
    if (!BeginOperation(range) || (range.single() && !erase.prev_kv())) return;
    const Totals deleted = keys_.tree().Sum(range);
    if (erase.prev_kv()) AddAnswer(deleted.bytes + deleted.keys * kSkipWork);
    const std::int64_t work = deleted.keys * kDeleteWork + deleted.bytes / kBytesCheckedPerUnit;
    // A delete cannot be sliced if a later one meets it.
    const bool overlap = !range.single() && deleted_ && deleted_->Overlaps(range);
    cost_.work += overlap ? std::max(work, cost_.delete_work) : std::min(work, cost_.delete_work);
    if (work >= cost_.delete_work) deleted_ = range;
    cost_.delete_work = std::max(work, cost_.delete_work);
  }

  // Returns whether the estimate is still within its limit.
  bool BeginOperation(const KeyRange& range) {
    AddLookup(range.begin);
    if (!range.single()) cost_.work += kRangeWork;
    return cost_.work <= options_.max_work;
  }

  // A search that finds nothing checks the keys on either side, which may be long.
  void AddLookup(std::string_view key) {
    cost_.work += kOperationWork;
    if (!options_.local || ++lookups_ <= kFewOperations) return;
    for (const Record* neighbour : keys_.tree().Around(key)) {
      if (neighbour != nullptr) cost_.work += std::ssize(neighbour->key()) / kBytesCheckedPerUnit;
    }
  }

  // AuthorizeLease may look at every key of a lease, unless it is a tenant's own.
  void AddLeaseCheck(LeaseId id) {
    const Lease* lease = who_.root || id == kNoLease ? nullptr : store_.leases.Find(id);
    if (lease == nullptr || (who_.tenant() && lease->owner == who_.user)) return;
    cost_.work += static_cast<std::int64_t>(lease->keys.size()) * kSkipWork;
    // It may have more keys on a member that has got further, so the command must wait.
    if (!options_.local && LeaseMeetsRewrite(store_, id)) cost_.work += options_.max_work + 1;
  }

  // Each transaction around an answer copies it once.
  void AddAnswer(std::int64_t bytes) {
    const std::int64_t work = bytes * std::max(depth_, 1);
    cost_.answer += work;
    cost_.work += work;
  }

  static std::int64_t BytesRead(const Totals& all, bool with_values) {
    return with_values ? all.bytes : std::min(all.bytes, all.keys * kLongKeyBytes);
  }

  static std::int64_t VisitWork(const Record& record, bool with_value) {
    const std::int64_t checked = with_value ? PayloadSize(record) : std::ssize(record.key());
    return kVisitWork + checked / kBytesCheckedPerUnit;
  }

  // Visits the records at `revision` unchecked, until `visit` returns false or the limit is passed.
  template <typename Visitor>
  void Visit(const KeyRange& range, Revision revision, const Visitor& visit) {
    keys_.tree().Scan(range, revision, [&](const KeyVersions& versions) {
      const Record* record = versions.At(revision);
      if (record == nullptr && options_.local) cost_.work += kSkipWork;
      return (record == nullptr || visit(*record)) && cost_.work <= options_.max_work;
    });
  }

  const Store& store_;
  const MvccStore& keys_;
  const Identity& who_;
  EstimateOptions options_;
  RequestCost cost_;
  int depth_ = 0;
  int lookups_ = 0;
  bool deletes_ = false;
  std::optional<KeyRange> deleted_;  // The range of the largest delete.
  std::int64_t largest_put_ = 0;
};
}  // namespace

template <typename Request>
RequestCost EstimateCost(const Store& store, const Identity& who, const Request& request,
                         EstimateOptions options) {
  return CostEstimator(store, who, options).Estimate(request);
}
template RequestCost EstimateCost(const Store&, const Identity&, const pb::PutRequest&,
                                  EstimateOptions);
template RequestCost EstimateCost(const Store&, const Identity&, const pb::DeleteRangeRequest&,
                                  EstimateOptions);
template RequestCost EstimateCost(const Store&, const Identity&, const pb::TxnRequest&,
                                  EstimateOptions);
}  // namespace holdfast
