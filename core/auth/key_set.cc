#include "core/auth/key_set.h"

#include <algorithm>

namespace holdfast {
void KeySet::Add(KeyRange range) {
  if (range.empty()) return;
  const auto apart = [](const KeyRange& low, const KeyRange& high) {
    return !low.end.empty() && low.end < high.begin;
  };
  const auto [first, last] = std::equal_range(ranges_.begin(), ranges_.end(), range, apart);
  if (first != last) {
    range.begin = std::min(range.begin, first->begin);
    const std::string& end = std::prev(last)->end;
    range.end = end.empty() || range.end.empty() ? std::string() : std::max(range.end, end);
  }
  ranges_.insert(ranges_.erase(first, last), std::move(range));
}

const KeyRange* KeySet::Holding(std::string_view key) const {
  const auto after = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](const KeyRange& held) { return held.begin <= key; });
  return after != ranges_.begin() && std::prev(after)->Contains(key) ? &*std::prev(after) : nullptr;
}

bool KeySet::Contains(std::string_view key) const { return Holding(key) != nullptr; }

bool KeySet::Covers(const KeyRange& range) const {
  // No key is empty, so the smallest is one zero byte.
  const KeyRange* held = Holding(range.begin.empty() ? std::string_view("\0", 1) : range.begin);
  return held != nullptr && (held->end.empty() || (!range.end.empty() && range.end <= held->end));
}
}  // namespace holdfast
