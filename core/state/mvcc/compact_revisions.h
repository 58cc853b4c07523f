#pragma once
#include <map>
#include <string>
#include <string_view>

#include "core/api/key_range.h"
#include "core/base/ids.h"

namespace holdfast {
// The compaction revision of every key. It is one number until a tenant compacts its own prefix.
class CompactRevisions {
 public:
  // Each revision holds from its key up to the next key. Neighbours differ, and the first key is
  // empty.
  using Steps = std::map<std::string, Revision, std::less<>>;

  // Raises the compaction revisions in `range` that are below `revision`.
  void Raise(const KeyRange& range, Revision revision);
  void Lower(const KeyRange& range, Revision revision);

  [[nodiscard]] Revision At(std::string_view key) const { return Step(key)->second; }
  [[nodiscard]] Revision Highest(const KeyRange& range) const;
  [[nodiscard]] Revision Lowest(const KeyRange& range) const;
  [[nodiscard]] const Steps& steps() const { return steps_; }

 private:
  [[nodiscard]] Steps::const_iterator Step(std::string_view key) const {
    return std::prev(steps_.upper_bound(key));
  }
  template <typename Order>
  void Move(const KeyRange& range, Revision revision, Order order);
  template <typename Order>
  [[nodiscard]] Revision Extreme(const KeyRange& range, Order order) const;
  void Uncount(Revision revision);

  Steps steps_{{"", Revision()}};
  // How many steps have each revision, which gives the extremes of all keys without a scan.
  std::map<Revision, std::size_t> step_counts_{{Revision(), 1}};
};
}  // namespace holdfast
