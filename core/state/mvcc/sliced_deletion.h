#pragma once
#include <absl/container/btree_set.h>

#include <map>
#include <optional>
#include <string>

#include "core/api/history.h"
#include "core/state/mvcc/rewrite.h"

namespace holdfast {
using KeyNames = absl::btree_set<std::string, std::less<>>;

// A deletion of too many keys for one turn. It takes its revision at once, and a position in the
// history for each key. From then on its keys read as deleted. Their tombstones are then written in
// key order, a slice in each turn, to just the state that deleting them at once would have given.
//
// A large Rewrite is carried out in the same way, except that its keys cannot be read until they
// have been written. It takes more positions than it needs.
struct SlicedDeletion {
  Revision revision;
  KeyRange span;  // It holds all the keys.
  // The positions of its changes: from `first` up to but not including `end`.
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  // What is left: the position of the next change, and the keys of `rest` that were live.
  std::uint64_t next = first;
  KeyRange rest = span;
  std::optional<KeyNames> keys{};  // For a lease, only these.
  // The tombstones that were needed out of turn. They are in the index, but not yet in the history.
  std::map<std::string, Change, std::less<>> early{};
  std::uint64_t chain = 0;  // Its changes' part of MvccStore::Summary::chain so far.
  std::optional<Rewrite> rewrite{};

  [[nodiscard]] bool finished() const { return next == end; }
  // Whether it may have keys left in `range`.
  [[nodiscard]] bool Meets(const KeyRange& range) const {
    if (finished() || !rest.Overlaps(range)) return false;
    if (!keys) return true;
    const auto key = keys->lower_bound(range.begin);
    return key != keys->end() && range.Contains(*key);
  }
  // Whether it has yet to write the tombstone of `record`, which is its key's last version by then.
  [[nodiscard]] bool Deletes(const Record& record) const {
    return !finished() && !rewrite && !record.deleted() && record.position() < first &&
           rest.Contains(record.key()) && (!keys || keys->contains(record.key()));
  }
};
}  // namespace holdfast
