#pragma once
#include <compare>
#include <string>
#include <string_view>

namespace holdfast {
// The keys from `begin` up to but not including `end`. An empty `end` means no upper bound.
struct KeyRange {
  std::string begin;
  std::string end;

  // From etcd's pair, in which no range_end means one key and "\0" means every key from there on.
  static KeyRange FromWire(std::string_view key, std::string_view range_end);
  static KeyRange WithPrefix(std::string_view prefix);

  auto operator<=>(const KeyRange&) const = default;
  [[nodiscard]] bool empty() const { return !end.empty() && end <= begin; }
  [[nodiscard]] bool Contains(std::string_view key) const {
    return key >= begin && (end.empty() || key < end);
  }
  [[nodiscard]] bool Covers(const KeyRange& other) const {
    return other.begin >= begin && (end.empty() || (!other.end.empty() && other.end <= end));
  }
  [[nodiscard]] bool Overlaps(const KeyRange& other) const {
    return (Contains(other.begin) && !other.empty()) || (other.Contains(begin) && !empty());
  }
  // Whether `begin` is the only key in it.
  [[nodiscard]] bool single() const {
    return end.size() == begin.size() + 1 && end.back() == '\0' && end.starts_with(begin);
  }
  // The pair for an etcd request.
  [[nodiscard]] std::string WireKey() const { return begin.empty() ? std::string(1, '\0') : begin; }
  [[nodiscard]] std::string WireEnd() const { return end.empty() ? std::string(1, '\0') : end; }
};

// The start of `key`, through the first `separator` after its first `prefix_size` bytes. Empty if
// there is none, or if the separator is empty.
inline std::string_view FolderOf(std::string_view key, std::size_t prefix_size,
                                 std::string_view separator) {
  const std::size_t found = separator.empty() ? key.npos : key.find(separator, prefix_size);
  return key.substr(0, found == key.npos ? 0 : found + separator.size());
}
}  // namespace holdfast
