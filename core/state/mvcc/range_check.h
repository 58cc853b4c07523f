#pragma once
#include <memory>
#include <optional>
#include <string>

#include "core/state/mvcc/mvcc_store.h"

namespace holdfast {
// Finds out in slices whether every key of a range satisfies a condition. The store may change
// between slices: each first looks again at the keys that have passed and changed since. So it
// needs no pin, and its result holds at the store's newest revision.
class RangeCheck {
 public:
  using Condition = absl::FunctionRef<bool(const Record&)>;

  // Each step must be given the same range and condition, and no deletion may be unfinished in the
  // range. It looks at about `budget` keys, and takes them off. Returns nothing if it needs more.
  std::optional<bool> Step(const std::shared_ptr<MvccStore>& keys, const KeyRange& range,
                           RecordPart part, Condition holds, std::size_t& budget);

 private:
  std::weak_ptr<MvccStore> keys_;
  Revision revision_;
  // The keys before it passed at `revision_`. It is unset if they all did.
  std::optional<std::string> next_;
};
}  // namespace holdfast
