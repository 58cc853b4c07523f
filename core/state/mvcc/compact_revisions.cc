#include "core/state/mvcc/compact_revisions.h"

#include <algorithm>

namespace holdfast {
template <typename Order>
void CompactRevisions::Move(const KeyRange& range, Revision revision, Order order) {
  if (range.empty()) return;
  const auto cut = [this](const std::string& key) { return steps_.emplace(key, At(key)).first; };
  const auto last = range.end.empty() ? steps_.end() : cut(range.end);
  for (auto step = cut(range.begin); step != last; ++step) {
    step->second = std::min(step->second, revision, order);
  }
  for (auto step = std::next(steps_.begin()); step != steps_.end();) {
    step = step->second == std::prev(step)->second ? steps_.erase(step) : std::next(step);
  }
}

void CompactRevisions::Raise(const KeyRange& range, Revision revision) {
  Move(range, revision, std::greater());
}

void CompactRevisions::Lower(const KeyRange& range, Revision revision) {
  Move(range, revision, std::less());
}

template <typename Order>
Revision CompactRevisions::Extreme(const KeyRange& range, Order order) const {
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
