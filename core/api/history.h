#pragma once
#include <cstddef>
#include <vector>

#include "core/api/record.h"
#include "core/base/ids.h"

namespace holdfast {
// One watch event. The pointers last until the history next changes.
struct Change {
  const Record* record = nullptr;
  const Record* previous = nullptr;  // Null for a creation, and once it has been compacted.
};

// Every change since the last compaction, in order. Watchers hold positions in it.
class History {
 public:
  virtual ~History() = default;

  [[nodiscard]] virtual Revision revision() const = 0;
  // The oldest revision whose changes are all here, deletions included; 0 before any compaction.
  [[nodiscard]] virtual Revision compacted() const = 0;
  // Appends the changes of whole revisions, starting at `from` (not below compacted()), until it
  // has added `enough` of them or has no more. Returns the first revision that it left out.
  virtual Revision Read(Revision from, std::size_t enough, std::vector<Change>& out) const = 0;
};
}  // namespace holdfast
