#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace holdfast {
// Speeds up the search in one node of the B+ tree. The node's keys lie scattered in memory, so each
// comparison would wait for a cache miss. This index keeps their common prefix and the next four
// bytes of each key in one place.
class KeyPrefixIndex {
 public:
  static constexpr std::size_t kMaxKeys = 64;

  // The keys before `first` are below `key`, and those from `last` on are above it.
  struct Span {
    std::size_t first;
    std::size_t last;
  };

  [[nodiscard]] Span Narrow(std::string_view key) const {
    if (const int order = key.substr(0, prefix_.size()).compare(prefix_); order != 0) {
      return order < 0 ? Span{0, 0} : Span{size_, size_};
    }
    // Counting has no branch to mispredict, and a fixed length lets the compiler use vectors.
    const std::uint32_t wanted = Head(key);
    std::uint32_t below = 0;
    std::uint32_t equal = 0;
    for (std::uint32_t i = 0; i < kMaxKeys; ++i) {
      const std::uint32_t used = i < size_ ? 1 : 0;
      below += heads_[i] < wanted ? used : 0;
      equal += heads_[i] == wanted ? used : 0;
    }
    return {below, std::size_t{below} + equal};
  }

  // `key_at` gives each of the `size` keys.
  template <typename KeyAt>
  void Rebuild(std::size_t size, const KeyAt& key_at) {
    size_ = static_cast<std::uint32_t>(size);
    if (size == 0) return;
    const std::string_view first = key_at(0);
    prefix_.assign(first.begin(), std::ranges::mismatch(first, key_at(size - 1)).in1);
    for (std::size_t i = 0; i < size; ++i) heads_[i] = Head(key_at(i));
  }
  // Returns false if the key lacks the common prefix. The caller must then call Rebuild.
  [[nodiscard]] bool Insert(std::size_t place, std::string_view key) {
    if (!key.starts_with(prefix_)) return false;
    std::shift_right(heads_.begin() + place, heads_.begin() + ++size_, 1);
    heads_[place] = Head(key);
    return true;
  }
  void Erase(std::size_t place) {
    std::shift_left(heads_.begin() + place, heads_.begin() + size_--, 1);
  }

 private:
  [[nodiscard]] std::uint32_t Head(std::string_view key) const {
    std::uint32_t head = 0;
    for (std::size_t at = prefix_.size(); at < prefix_.size() + sizeof head; ++at) {
      head = head << 8 | (at < key.size() ? static_cast<unsigned char>(key[at]) : 0);
    }
    return head;
  }

  std::string prefix_;
  std::uint32_t size_ = 0;
  std::array<std::uint32_t, kMaxKeys> heads_{};
};
}  // namespace holdfast
