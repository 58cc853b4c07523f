#pragma once
#include <string_view>
#include <vector>

#include "core/api/key_range.h"

namespace holdfast {
// A union of key ranges. Ranges that touch are joined, so a request may span several grants.
class KeySet {
 public:
  void Add(KeyRange range);

  bool operator==(const KeySet&) const = default;
  [[nodiscard]] bool Contains(std::string_view key) const;
  // An empty range is judged by its first key, as etcd does.
  [[nodiscard]] bool Covers(const KeyRange& range) const;
  // In order, and apart from each other.
  [[nodiscard]] const std::vector<KeyRange>& ranges() const { return ranges_; }

 private:
  [[nodiscard]] const KeyRange* Holding(std::string_view key) const;

  std::vector<KeyRange> ranges_;
};
}  // namespace holdfast
