#include "core/state/store/lease_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/state/mvcc/work_counter.h"
#include "core/state/store/deletion.h"

namespace holdfast {
Status AuthorizeLease(const Store& store, const Identity& who, LeaseId id, const Lease& lease,
                      LeaseUse use) {
  if (use != LeaseUse::kSee && use != LeaseUse::kListKeys) HOLDFAST_TRY(who.CheckNotReadOnly());
  if (who.root) return {};
  // It names neither the owner nor the key, which the caller has no right to know.
  const auto denial = [&](std::string_view reason) {
    return errors::kPermissionDenied.Because(fmt::format("user {} may not use lease {:x}, which {}",
                                                         Quoted(who.user),
                                                         static_cast<std::uint64_t>(id), reason));
  };
  if (lease.owner == who.user) {
    if (who.tenant() && use != LeaseUse::kRevoke) return {};
  } else if (!lease.owner.empty()) {
    if (who.tenant() || store.access.tables().tenants.contains(lease.owner)) {
      return denial("belongs to another user");
    }
  }
  if (use == LeaseUse::kSee) return {};
  const bool reads = use == LeaseUse::kListKeys;
  if (!reads && LeaseMeetsRewrite(store, id)) return errors::kDeletionUnfinished;
  const KeySet& allowed = reads ? who.readable : who.writable;
  // One grant usually covers them all, and each put on the lease need not look at every key.
  if (lease.keys.empty() || allowed.Covers({*lease.keys.begin(), *lease.keys.rbegin() + '\0'})) {
    return {};
  }
  WorkCounter::Add(lease.keys.size());
  // A sliced deletion may not have detached a key yet.
  const auto harmless = [&](const std::string& key) {
    return allowed.Contains(key) ||
           (store.keys->deleting() && store.keys->Get(key, RecordPart::kMetadata) == nullptr);
  };
  if (std::ranges::all_of(lease.keys, harmless)) return {};
  return denial(reads ? "holds a key that it may not read" : "holds a key that it may not write");
}
}  // namespace holdfast
