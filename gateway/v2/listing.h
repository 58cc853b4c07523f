#pragma once
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/v2/node.h"

namespace holdfast::gateway::v2 {
// Makes the JSON of a node and those below it, and says which keys to read for it.
//
// v2's order is not that of the keys: the directory "a" comes before the file "a-b", but its keys,
// which begin with "a/", come after. So a node is held until no unread key can come before it. If
// that holds too much, the keys of the directory that may be missing are read out of turn.
class Listing {
 public:
  // Keys that have yet to be added.
  struct Span {
    std::string begin;
    std::string end;
    std::size_t held_before = 0;  // What is held on account of other spans.
  };

  // The JSON is appended to `out`, which must outlive it.
  Listing(const Node& top, bool recursive, std::string& out);

  // Takes a node of the current span, in key order.
  void Add(const Node& node);
  // Says that the keys before `key` have been added, and writes the nodes that this frees.
  void AddedBefore(const std::string& key);
  // Says that the current span has no more keys.
  void AddedAll() { spans_.pop_back(); }
  // Whether it wants no more nodes until NextSpan has been called.
  [[nodiscard]] bool full() const {
    return held_bytes_ > spans_.back().held_before + kMaxHeldBytes;
  }
  // Returns the keys to read next, or null once the JSON is complete.
  const Span* NextSpan();

  [[nodiscard]] std::size_t held_bytes() const { return held_bytes_; }

 private:
  static constexpr std::size_t kMaxHeldBytes = std::size_t{2} << 20;

  struct OpenDirectory {
    std::string place;
    bool listed = false;  // Whether a child has been written.
  };

  void Hold(std::string place, const Node& node);
  // The first directory in the span that would come before the span's first key, or else nothing.
  [[nodiscard]] std::string_view DirectoryAhead(const Span& span) const;
  void WriteFreed();
  void WriteFirst();
  void CloseDirectory();

  const std::string top_;
  const bool recursive_;
  std::string& out_;
  const WallTime now_ = WallNow();
  std::vector<Span> spans_;  // The last is the current one.
  // A node's place is its key with a zero byte for each slash, which sorts in v2's order.
  std::map<std::string, std::string> held_;  // Their JSON members, by place.
  std::size_t held_bytes_ = 0;
  std::string written_;  // The last place.
  std::vector<OpenDirectory> open_;
};
}  // namespace holdfast::gateway::v2
