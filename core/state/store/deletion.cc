#include "core/state/store/deletion.h"

#include <vector>

#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
// A deleted value's checksum is verified, which for this many bytes takes as long as a small key.
constexpr std::size_t kBytesPerKey = 1024;

void Detach(Store& store, const Record& record) {
  if (record.lease() != kNoLease) store.leases.Detach(record.lease(), record.key());
}

auto LeaseUpdater(Store& store) {
  return [&store](const Change& change) {
    if (change.previous != nullptr) Detach(store, *change.previous);
    const LeaseId lease = change.record->lease();
    if (lease != kNoLease) store.leases.Attach(lease, change.record->key());
  };
}

bool MayHoldDeletedKeys(const Store& store, const KeyNames& keys) {
  return store.keys->deleting() && !keys.empty() &&
         store.keys->DeletingWholeRange({*keys.begin(), *keys.rbegin() + '\0'});
}
}  // namespace

std::int64_t DeleteRange(Store& store, const KeyRange& range) {
  MvccStore& keys = *store.keys;
  FinishDeletions(store, range);
  if (!range.single()) {
    const Totals all = keys.tree().Sum(range);
    // What is held counts too, as a scan must pass the keys that were deleted before.
    if (static_cast<std::size_t>(all.keys) > store.slice_keys ||
        static_cast<std::size_t>(all.held) / kBytesPerKey > store.slice_keys) {
      return keys.BeginDeletion(range);
    }
  }
  std::vector<const Record*> records;
  keys.Scan(
      range, keys.latest(),
      [&](const Record& record) {
        records.push_back(&record);
        return true;
      },
      RecordPart::kMetadata);  // Delete checks the whole record.
  for (const Record* record : records) {
    keys.Delete(record->key());
    Detach(store, *record);
  }
  return std::ssize(records);
}

std::int64_t DropLease(Store& store, LeaseId id,
                       std::span<const std::string_view> purged_prefixes) {
  WorkCounter::Add(1);
  KeyNames keys = store.leases.Remove(id).keys;
  for (const std::string_view prefix : purged_prefixes) {
    const KeyRange purged = KeyRange::WithPrefix(prefix);
    const auto first = keys.lower_bound(purged.begin);
    keys.erase(first, purged.end.empty() ? keys.end() : keys.lower_bound(purged.end));
  }
  if (MayHoldDeletedKeys(store, keys)) {
    absl::erase_if(keys, [&](const std::string& key) {
      return store.keys->Get(key, RecordPart::kMetadata) == nullptr && !store.keys->damage();
    });
  }
  const std::size_t count = keys.size();
  if (count > store.slice_keys) {
    store.keys->BeginDeletion(std::move(keys));
  } else {
    for (const std::string& key : keys) store.keys->Delete(key);
  }
  return static_cast<std::int64_t>(count);
}

bool LeaseMeetsDeletion(const Store& store, const Lease& lease) {
  return lease.keys.size() > store.slice_keys && MayHoldDeletedKeys(store, lease.keys);
}

void RewriteKeys(Store& store, const KeyRange& range, Rewrite rewrite, std::size_t work) {
  const bool at_once = work / 2 <= store.slice_keys;
  store.keys->BeginRewrite(range, std::move(rewrite), at_once, LeaseUpdater(store));
}

bool LeaseMeetsRewrite(const Store& store, LeaseId id) {
  return store.keys->AnyRewrite([&](const SlicedDeletion& slices, const Rewrite& rewrite) {
    const Lease* lease = store.leases.Find(id);
    if (lease == nullptr) return false;
    const auto key = lease->keys.lower_bound(slices.rest.begin);
    return rewrite.leases.contains(id) || (key != lease->keys.end() && slices.rest.Contains(*key));
  });
}

bool DueLeasesMeetRewrite(const Store& store, ClusterTime cutoff) {
  if (!store.keys->deleting()) return false;
  std::int64_t left = kExpiryWork;
  for (const auto& [deadline, id] : store.leases.by_deadline()) {
    if (deadline > cutoff || left-- == 0) break;
    if (LeaseMeetsRewrite(store, id)) return true;
  }
  return false;
}

void ContinueDeletion(Store& store) {
  store.keys->ContinueDeletion(store.slice_keys, LeaseUpdater(store));
}

void FinishDeletions(Store& store, const KeyRange& range) {
  if (!store.keys->deleting()) return;
  if (range.single()) return FinishDeletionOf(store, range.begin);
  while (store.keys->Deleting(range) && !store.keys->damage()) ContinueDeletion(store);
}

void FinishDeletionOf(Store& store, std::string_view key) {
  store.keys->DeleteEarly(key, LeaseUpdater(store));
}
}  // namespace holdfast
