#include "core/state/mvcc/compact_revisions.h"

#include <algorithm>
#include <utility>

namespace holdfast {
template <typename Order>
void CompactRevisions::Move(const KeyRange& range, Revision revision, Order order) {
  if (range.empty()) return;
  const auto cut = [this](const std::string& key) {
    const auto [step, added] = steps_.emplace(key, At(key));
    if (added) ++step_counts_[step->second];
    return step;
  };
  const auto last = range.end.empty() ? steps_.end() : cut(range.end);
  const auto first = cut(range.begin);
  for (auto step = first; step != last; ++step) {
    if (!order(revision, step->second)) continue;
    ++step_counts_[revision];
    Uncount(std::exchange(step->second, revision));
  }
  // Only the steps in the range, and the one after it, can have come to equal their predecessors.
  const auto stop = last == steps_.end() ? last : std::next(last);
  for (auto step = first; step != stop;) {
    if (step != steps_.begin() && step->second == std::prev(step)->second) {
      Uncount(step->second);
      step = steps_.erase(step);
    } else {
      ++step;
    }
  }
}

void CompactRevisions::Uncount(Revision revision) {
  if (--step_counts_[revision] == 0) step_counts_.erase(revision);
}

void CompactRevisions::Raise(const KeyRange& range, Revision revision) {
  Move(range, revision, std::greater());
}

void CompactRevisions::Lower(const KeyRange& range, Revision revision) {
  Move(range, revision, std::less());
}

template <typename Order>
Revision CompactRevisions::Extreme(const KeyRange& range, Order order) const {
  if (range == KeyRange()) {
    return std::min(step_counts_.begin()->first, step_counts_.rbegin()->first, order);
  }
  auto step = Step(range.begin);
  Revision found = step->second;
  while (++step != steps_.end() && range.Contains(step->first)) {
    found = std::min(found, step->second, order);
  }
  return found;
}

Revision CompactRevisions::Highest(const KeyRange& range) const {
  return Extreme(range, std::greater());
}

Revision CompactRevisions::Lowest(const KeyRange& range) const {
  return Extreme(range, std::less());
}
}  // namespace holdfast
