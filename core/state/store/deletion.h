#pragma once
#include <cstdint>
#include <span>

#include "core/state/store/store.h"

// Deletes keys, and detaches them from their leases. Many keys become a SlicedDeletion.
//
// Members slice at different paces, yet every command must give the same result on all. While a
// deletion is unfinished, the index and the lease table still count the keys that it has yet to
// reach. So a command first writes the tombstones of the single keys that it names, and waits with
// errors::kDeletionUnfinished if one of its ranges has such keys. Quotas and costs come out too
// high, never too low: a command that passes them goes ahead, and one that fails them waits.
//
// A large Rewrite follows the same rules. It adds keys too, so quotas count what it has yet to add,
// and a command that depends on the keys of a lease waits while LeaseMeetsRewrite.
namespace holdfast {
// These two do not commit, and return how many keys there were.
std::int64_t DeleteRange(Store& store, const KeyRange& range);
// It removes the lease too. The same command may have deleted the keys with those prefixes.
std::int64_t DropLease(Store& store, LeaseId id,
                       std::span<const std::string_view> purged_prefixes = {});
// Whether DropLease would take long, as it must first sort the keys from those of another deletion.
bool LeaseMeetsDeletion(const Store& store, const Lease& lease);
// Carries out a revert or a load, in slices if `work` is much. It does not commit.
void RewriteKeys(Store& store, const KeyRange& range, Rewrite rewrite, std::size_t work);
// Whether a rewrite may yet attach keys to the lease, or detach some.
bool LeaseMeetsRewrite(const Store& store, LeaseId id);
// The same for any of the leases that one expiry could end.
bool DueLeasesMeetRewrite(const Store& store, ClusterTime cutoff);
// One expiry stops after this many leases and keys, or sessions, and leaves the rest to the next.
constexpr std::int64_t kExpiryWork = 4096;

// Does one slice of the oldest unfinished deletion.
void ContinueDeletion(Store& store);
// Writes all the tombstones that are owed in `range`, however long that takes.
void FinishDeletions(Store& store, const KeyRange& range);
// The same for one key, which is quick.
void FinishDeletionOf(Store& store, std::string_view key);
}  // namespace holdfast
