#pragma once
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace holdfast {
// Consecutive rows of a table, each after its size. It never changes, so it can be shared.
using RowPage = std::shared_ptr<const std::string>;

template <typename Visit>
void ForEachRow(const RowPage& page, const Visit& visit) {
  for (ByteReader reader(*page); !reader.empty();) visit(reader.Sized());
}

// For a map or a set.
template <typename Table>
const typename Table::key_type& KeyOf(const typename Table::value_type& element) {
  if constexpr (requires { typename Table::mapped_type; }) {
    return element.first;
  } else {
    return element;
  }
}

// The encoding of an ordered table, kept in pages so that a change encodes only its own page again.
template <typename Table>
class EncodedRows {
 public:
  using Key = typename Table::key_type;
  // Each page holds the rows from its key up to the next page's. The first key is the lowest.
  using Pages = std::map<Key, RowPage>;
  static constexpr std::size_t kPageBytes = 4 << 10;

  // The row with this key has been added, changed or removed.
  void Invalidate(const Key& key) { stale_.insert(std::prev(pages_.upper_bound(key))->first); }

  // `append` takes a string and an element of the table.
  template <typename Append>
  void Refresh(const Table& table, const Append& append) {
    for (const Key& first : stale_) RefreshPage(table, first, append);
    stale_.clear();
  }

  // These are as of the last Refresh. The bytes are those of the rows, without their sizes.
  [[nodiscard]] const Pages& pages() const { return pages_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  template <typename Append>
  void RefreshPage(const Table& table, const Key& first, const Append& append) {
    const auto old = pages_.find(first);
    ForEachRow(old->second, [this](std::string_view row) { bytes_ -= row.size(); });
    const auto next = pages_.erase(old);
    const auto end = next != pages_.end() ? table.lower_bound(next->first) : table.end();

    std::string rows;
    std::string row;
    std::vector<std::pair<const Key*, std::size_t>> starts{{&first, 0}};
    for (auto element = table.lower_bound(first); element != end; ++element) {
      if (rows.size() - starts.back().second >= kPageBytes) {
        starts.emplace_back(&KeyOf<Table>(*element), rows.size());
      }
      row.clear();
      append(row, *element);
      bytes_ += row.size();
      AppendSized(rows, row);
    }
    if (rows.empty() && first != Key()) return;
    // A short remainder stays with its neighbour, or else every insertion would split one off.
    if (starts.size() > 1 && rows.size() - starts.back().second < kPageBytes) starts.pop_back();
    for (std::size_t stop = rows.size(); !starts.empty(); starts.pop_back()) {
      const auto [key, start] = starts.back();
      pages_.emplace(*key, std::make_shared<const std::string>(rows, start, stop - start));
      stop = start;
    }
  }

  Pages pages_{{Key(), std::make_shared<const std::string>()}};
  std::set<Key> stale_{Key()};  // The table may have rows from the start.
  std::size_t bytes_ = 0;
};
}  // namespace holdfast
