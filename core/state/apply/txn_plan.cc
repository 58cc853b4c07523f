#include "core/state/apply/txn_plan.h"

#include <algorithm>
#include <span>

#include "core/api/errors.h"
#include "core/state/mvcc/reads/range_answer.h"
#include "core/state/store/lease_rules.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// About what a record adds to its key and value in an answer.
constexpr std::int64_t kFraming = 32;

KeyRange Overlap(const KeyRange& left, const KeyRange& right) {
  const bool left_ends_first = right.end.empty() || (!left.end.empty() && left.end < right.end);
  return {std::max(left.begin, right.begin), left_ends_first ? left.end : right.end};
}
}  // namespace

std::string_view StoredKey(const Identity& who, const std::string& key, std::string& buffer) {
  if (!who.jailed) return key;
  buffer = who.prefix + key;
  return buffer;
}

Status TxnPlan::CountScan(const KeyRange& range, Revision revision, std::int64_t limit) {
  const KeyTree& tree = store_.keys->tree();
  std::int64_t keys = range.single() ? 1 : tree.Count(range, revision);
  if (!range.single() && revision < store_.keys->revision()) {
    if (++past_scans_ > kMaxPastScans) {
      return errors::kTooManyOperations.Because("over 128 of its ranges are at past revisions");
    }
    keys = std::max(keys, tree.Sum(range).keys);
  } else if (limit > 0) {
    keys = std::min(keys, limit);
  }
  scanned_ += keys;
  longest_scan_ = std::max(longest_scan_, keys);
  if (scanned_ <= kSpareKeys + kRescans * longest_scan_) return {};
  return errors::kTooManyOperations.Because("the transaction's ranges cover too many keys");
}

Status TxnPlan::Read(std::int64_t bytes) {
  read_bytes_ += bytes;
  if (read_bytes_ <= kMaxReadBytes) return {};
  return errors::kAnswerTooLarge.Because(
      "a transaction, or a delete with prev_kv, may read 256 MiB; use a limit, or Range");
}

Result<bool> TxnPlan::Holds(const pb::Compare& compare) {
  const KeyRange range = who_.Locate(KeyRange::FromWire(compare.key(), compare.range_end()));
  HOLDFAST_TRY(CountScan(range, store_.keys->revision()));
  const auto known = verdicts_.find(&compare);
  return known != verdicts_.end() ? known->second : CompareHolds(store_, who_, compare);
}

bool TxnPlan::Writes(const KeyRange& range, std::size_t first, std::size_t end) {
  constexpr std::size_t kMaxSearched = 256;
  if (writes() > kMaxSearched) return first < end;
  while (written_ranges_.size() < writes()) {
    const auto& [key, range_end] = written_[written_ranges_.size()];
    written_ranges_.push_back(who_.Locate(KeyRange::FromWire(key, range_end)));
  }
  return std::ranges::any_of(std::span(written_ranges_).subspan(first, end - first),
                             [&](const KeyRange& written) { return written.Overlaps(range); });
}

Status TxnPlan::Add(const pb::TxnRequest& txn) {
  bool succeeds = true;
  for (auto compare = txn.compare().begin(); succeeds && compare != txn.compare().end();
       ++compare) {
    const Result<bool> holds = Holds(*compare);
    HOLDFAST_TRY(holds);
    succeeds = *holds;
  }
  branches_.push_back(succeeds);
  for (const pb::RequestOp& op : succeeds ? txn.success() : txn.failure()) {
    if (op.has_request_range()) HOLDFAST_TRY(Add(op.request_range()));
    if (op.has_request_put()) HOLDFAST_TRY(Add(op.request_put()));
    if (op.has_request_txn()) HOLDFAST_TRY(Add(op.request_txn()));
    if (op.has_request_delete_range()) HOLDFAST_TRY(Add(op.request_delete_range()));
  }
  return {};
}

Status TxnPlan::Add(const pb::DeleteRangeRequest& erase) {
  KeyRange range = who_.Locate(KeyRange::FromWire(erase.key(), erase.range_end()));
  HOLDFAST_TRY(CountScan(range, store_.keys->revision()));
  if (erase.prev_kv()) {
    const Totals gone = store_.keys->tree().Sum(range);
    HOLDFAST_TRY(Read(gone.bytes + gone.keys * kFraming));
  }
  written_.emplace_back(erase.key(), erase.range_end());
  deletes_range_ = deletes_range_ || !range.single();
  deleted_.Add(std::move(range));
  return {};
}

Status TxnPlan::Add(const pb::RangeRequest& range) {
  const Result<RangeQuery> query = RangeQuery::From(range);
  HOLDFAST_TRY(query);
  const MvccStore& keys = *store_.keys;
  const KeyRange stored = who_.Locate(query->range);
  HOLDFAST_TRY(keys.CheckReadable(stored, query->revision));
  const bool newest = query->revision == Revision();
  const Revision revision = newest ? keys.revision() : query->revision;
  // An answer's size bounds the keys that it looks at, unless it sorts them, filters them or must
  // pass those that a sliced deletion has yet to reach.
  const bool skips = !query->count_only && (!query->in_key_order() || query->filters());
  if (estimated_ && (skips || deletes_range_) && !stored.single()) {
    skipped_ += keys.tree().Sum(stored).keys;
    if (skipped_ > kMaxSkippedKeys) slow_.insert(&range);
  }
  if (query->count_only) return revision < keys.revision() ? CountScan(stored, revision) : Status();
  // Otherwise any of the keys may be among those that the limit lets through.
  const bool takes_first = query->in_key_order() && !query->filters() && deleted_.ranges().empty();
  const std::int64_t stop = takes_first ? query->limit : 0;
  HOLDFAST_TRY(CountScan(stored, revision, stop));
  if (estimated_) return {};

  std::int64_t count = 0;
  std::int64_t total = 0;
  std::int64_t largest = 0;
  const auto measure = [&](std::string_view key, std::int64_t payload) {
    const std::int64_t size = kFraming + (query->keys_only ? std::ssize(key) : payload);
    total += size;
    largest = std::max(largest, size);
    return ++count != stop;
  };
  keys.Scan(
      stored, revision,
      [&](const Record& record) { return measure(record.key(), PayloadSize(record)); },
      RecordPart::kMetadata);
  std::string buffer;
  for (const auto& [key, size] : std::exchange(unsorted_puts_, {}))
    put_sizes_.emplace(StoredKey(who_, *key, buffer), size);
  for (auto put = put_sizes_.lower_bound(stored.begin);
       newest && put != put_sizes_.end() && stored.Contains(put->first); ++put) {
    measure(put->first, put->second);
  }
  return Read(query->limit > 0 ? std::min(total, std::min(query->limit, count) * largest) : total);
}

Status TxnPlan::Add(const pb::PutRequest& put) {
  written_.emplace_back(put.key(), std::string_view());
  if (put.key().empty()) return errors::kEmptyKey;
  if (store_.Alarmed(Alarm::kNoSpace)) return errors::kNoSpace;
  std::string buffer;
  const std::string_view key = StoredKey(who_, put.key(), buffer);
  std::size_t value_size = put.value().size();
  const Lease* lease = nullptr;
  if (put.ignore_value() || put.ignore_lease()) {
    // MvccStore checks the whole record when it is replaced.
    const Record* old = store_.keys->Get(key, RecordPart::kMetadata);
    if (old == nullptr) return errors::kKeyNotFound;
    kept_.push_back(old);
    if (put.ignore_value()) value_size = old->value_size();
    if (put.ignore_lease()) lease = store_.leases.Find(old->lease());
  }
  if (const LeaseId id{put.lease()}; id != kNoLease) {
    lease = store_.leases.Find(id);
    if (lease == nullptr) return errors::kLeaseNotFound;
    HOLDFAST_TRY(AuthorizeLease(store_, who_, id, *lease, LeaseUse::kAttach));
  }
  const auto size = static_cast<std::int64_t>(key.size() + value_size);
  if (!branches_.empty()) unsorted_puts_.emplace_back(&put.key(), size);
  if (who_.root) return {};
  const Access::NamedTenant* tenant = store_.access.TenantOwning(key);
  if (tenant != nullptr && tenant->second.quotas.max_bytes == 0 &&
      tenant->second.quotas.max_keys == 0) {
    tenant = nullptr;
  }
  if (tenant != nullptr || who_.tenant()) puts_.push_back({tenant, std::string(key), size, lease});
  return {};
}

Status TxnPlan::CheckQuotas() const {
  std::vector<const Access::NamedTenant*> checked;
  for (const PlannedPut& growth : puts_) {
    if (growth.tenant == nullptr || std::ranges::count(checked, growth.tenant) > 0) continue;
    checked.push_back(growth.tenant);
    HOLDFAST_TRY(CheckKeyQuotas(store_, *growth.tenant, ChangeOf(*growth.tenant)));
  }
  return {};
}

const Record* TxnPlan::Replaced(const PlannedPut& put) const {
  return deleted_.Contains(put.key) ? nullptr : store_.keys->Get(put.key, RecordPart::kMetadata);
}

Totals TxnPlan::ChangeOf(const Access::NamedTenant& tenant) const {
  Totals change;
  for (const std::string_view prefix : tenant.second.prefixes()) {
    const KeyRange own = KeyRange::WithPrefix(prefix);
    for (const KeyRange& range : deleted_.ranges()) {
      change = change - store_.keys->tree().Sum(Overlap(range, own));
    }
  }
  for (const PlannedPut& growth : puts_) {
    if (growth.tenant != &tenant) continue;
    const Record* old = Replaced(growth);
    change.keys += old == nullptr ? 1 : 0;
    change.bytes += growth.size - (old == nullptr ? 0 : PayloadSize(*old));
  }
  return change;
}

SpaceRequest TxnPlan::NetGrowth() const {
  SpaceRequest growth{.for_locks = true};
  // A tenant that could take its keys off their leases for nothing could store all as locks.
  bool leaves_lease = false;
  for (const KeyRange& range : deleted_.ranges()) {
    growth.bytes -= store_.keys->tree().Sum(range).live();
  }
  for (const PlannedPut& put : puts_) {
    const Record* old = Replaced(put);
    const bool was_leased = old != nullptr && old->lease() != kNoLease;
    growth.bytes += put.size + Totals::kOverhead - (old != nullptr ? MemorySize(*old) : 0);
    if (put.lease != nullptr && !was_leased) growth.bytes += LeaseTable::BytesToAttach(put.key);
    const bool own_lease = put.lease != nullptr && put.lease->owner == who_.user;
    growth.for_locks &= own_lease && put.size <= kMaxLockBytes;
    leaves_lease |= was_leased && put.lease == nullptr;
  }
  if (leaves_lease) growth.bytes = std::max<std::int64_t>(growth.bytes, 1);
  return growth;
}
}  // namespace holdfast
