#pragma once
#include <absl/container/btree_set.h>

#include <memory>
#include <optional>
#include <string>

#include "core/api/key_range.h"
#include "core/state/mvcc/key_versions.h"

namespace holdfast {
class MvccStore;

// A key that differs from what a rewrite makes it.
struct KeyEdit {
  const Record* from = nullptr;  // Null if the key does not exist.
  const Record* to = nullptr;    // It has the new value and lease. Null deletes the key.

  [[nodiscard]] std::string_view key() const { return (to != nullptr ? to : from)->key(); }
  [[nodiscard]] LeaseId lease() const { return to != nullptr ? to->lease() : kNoLease; }
  // By which the key and its value grow.
  [[nodiscard]] std::int64_t net_bytes() const {
    return (to != nullptr ? PayloadSize(*to) : 0) - (from != nullptr ? PayloadSize(*from) : 0);
  }
  // What it adds, leaving out what it frees. `held` allows for attaching the key to its lease.
  [[nodiscard]] Totals growth() const;
};

// A revert or a load: a write of any number of keys, as one revision. Its edits are not listed.
// They follow from the history, and so can be found again at any pace while later writes go on.
struct Rewrite {
  using Visit = absl::FunctionRef<void(const KeyEdit&)>;

  // How `key` differed at revision `at`, if it did. A load leaves a key that has its value alone.
  [[nodiscard]] std::optional<KeyEdit> EditOf(const MvccStore& keys, std::string_view key,
                                              Revision at) const;
  // Visits the edits in `range` in key order, for about `work` as WorkCounter counts it. Returns
  // the first key that it did not reach.
  std::optional<std::string> Scan(const MvccStore& keys, const KeyRange& range, Revision at,
                                  std::size_t work, Visit visit) const;
  // Whether the key is left as it is, because its lease has ended.
  [[nodiscard]] bool Skips(const KeyEdit& edit) const {
    const LeaseId lease = edit.lease();
    return lease != kNoLease && !leases.contains(lease);
  }

  Revision to;                          // A revert makes the keys what they were then.
  std::shared_ptr<MvccStore> loaded{};  // A load stores these instead.
  absl::btree_set<LeaseId> leases{};    // Those that keys may return to.
  Totals growth{};                      // Of the edits that are not yet written.
};
}  // namespace holdfast
