#pragma once
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/api/key_range.h"
#include "core/api/record.h"
#include "core/base/ids.h"

namespace holdfast {
// One watch event. The pointers last until the history next changes.
struct Change {
  const Record* record = nullptr;
  const Record* previous = nullptr;  // Null for a creation, and once it has been compacted.
};

// Where a reader of the history goes on. It means the same on every member.
struct HistoryCursor {
  Revision revision;
  // If not empty, the revision has been read as far as one change. This is its key, and then a byte
  // that counts the revision's earlier changes to that key.
  std::string after{};

  bool operator==(const HistoryCursor&) const = default;
};

// Every change since the last compaction, in order. Watchers hold positions in it.
class History {
 public:
  virtual ~History() = default;

  [[nodiscard]] virtual Revision revision() const = 0;
  // The oldest revision whose changes are all here, deletions included; 0 before any compaction.
  [[nodiscard]] virtual Revision compacted() const = 0;

  // For watchers that keep up: appends every change from `from` on. If that would be too much for
  // one turn, it leaves out the changes of some ranges, and adds those ranges to `left_out`.
  virtual void ReadNew(Revision from, std::vector<Change>& out,
                       std::vector<KeyRange>& left_out) const = 0;

  // For watchers that catch up: appends the next changes in `ranges`, which are sorted and do not
  // overlap, up to `enough` of them or as many KiB. It takes what it looked at out of `budget`.
  //
  // Returns where to go on, or nothing if the history is damaged. That is inside a revision only if
  // it is the revision of `from`, and is `from` itself while that revision is still being written.
  virtual std::optional<HistoryCursor> Read(std::span<const KeyRange> ranges,
                                            const HistoryCursor& from, std::size_t enough,
                                            std::vector<Change>& out,
                                            std::int64_t& budget) const = 0;
};

// Whether one of `ranges`, which are sorted and do not overlap, holds `key`.
inline bool AnyContains(std::span<const KeyRange> ranges, std::string_view key) {
  const auto above = std::ranges::partition_point(
      ranges, [&](const KeyRange& range) { return range.begin <= key; });
  return above != ranges.begin() && std::prev(above)->Contains(key);
}
}  // namespace holdfast
