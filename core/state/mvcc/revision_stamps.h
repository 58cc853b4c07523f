#pragma once
#include <absl/container/btree_set.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ids.h"
#include "core/base/instant.h"

namespace holdfast {
// When a revision was made, and by whom.
struct RevisionStamp {
  Revision revision;
  Duration time{};          // Since 1970.
  std::string_view author;  // An encoded holdfastpb.Author.
};

// The stamps of the revisions that still have changes in the history. Revisions and times rise
// together. They are kept as differences, in blocks, and each author is kept once, so a stamp takes
// about five bytes. It is for one thread, and an author that it returns lasts until it next
// changes.
class RevisionStamps {
 public:
  // The stamp must follow all the others. Returns a hash of it.
  std::uint64_t Add(const RevisionStamp& stamp);
  // `revisions` are in order. Those that have no stamp are ignored.
  void Erase(std::span<const Revision> revisions);

  // Whether Add would take it.
  [[nodiscard]] bool Follows(const RevisionStamp& stamp) const {
    return blocks_.empty() || (stamp.revision > last_.revision && stamp.time >= last_.time);
  }
  [[nodiscard]] std::optional<RevisionStamp> Find(Revision revision) const;

  struct Neighbours {
    std::optional<RevisionStamp> until;  // The last that was made by that time.
    std::optional<RevisionStamp> after;  // The first that was made later.
  };
  [[nodiscard]] Neighbours Around(Duration time) const;
  // Roughly the memory that it takes. It looks at every block.
  [[nodiscard]] std::size_t bytes() const;

 private:
  static constexpr std::size_t kBlockStamps = 128;

  struct Entry {
    Revision revision;
    Duration time{};
    std::uint32_t author = 0;
  };
  struct Block {
    Entry first;
    mutable std::uint32_t size = 1;
    mutable std::string rest{};  // For each later entry, three varints.
  };
  struct InOrder {
    using is_transparent = void;
    bool operator()(const Block& a, const Block& b) const {
      return a.first.revision < b.first.revision;
    }
    bool operator()(const Block& a, Revision b) const { return a.first.revision < b; }
    bool operator()(Revision a, const Block& b) const { return a < b.first.revision; }
    bool operator()(const Block& a, Duration b) const { return a.first.time < b; }
    bool operator()(Duration a, const Block& b) const { return a < b.first.time; }
  };
  using AuthorIds = std::map<std::string, std::uint32_t, std::less<>>;
  struct Author {
    AuthorIds::iterator name;
    std::uint64_t hash = 0;
    std::uint64_t stamps = 0;  // 0 while its id is free.
  };

  static void Append(const Block& block, const Entry& last, const Entry& next);
  static void Decode(const Block& block, std::vector<Entry>& out);
  [[nodiscard]] const std::vector<Entry>& Decoded(const Block& block) const;
  [[nodiscard]] RevisionStamp StampOf(const Entry& entry) const;
  std::uint32_t IdOf(std::string_view author);
  void Release(std::uint32_t author);

  absl::btree_set<Block, InOrder> blocks_;
  Entry last_;  // Of the last block.
  AuthorIds ids_;
  std::vector<Author> authors_;
  std::vector<std::uint32_t> free_ids_;
  mutable std::vector<Entry> decoded_;  // The block that was read last, until a change.
};

// The first revision of each of the latest minutes that had any, whatever has been compacted. A
// range may be compacted up to a revision whose stamp has gone with another range's history. These
// show whether a time is after that revision.
class MinuteMarks {
 public:
  static constexpr std::size_t kMaxMarks = 7 * 24 * 60;

  // Takes every stamp, in order.
  void Add(const RevisionStamp& stamp);
  // The last that was made by `time`, or 0.
  [[nodiscard]] Revision Until(Duration time) const;
  [[nodiscard]] const std::deque<RevisionStamp>& all() const { return marks_; }

 private:
  std::deque<RevisionStamp> marks_;  // Without authors.
};

// A row of a snapshot: some stamps, in order, with the authors that they name.
class StampsRow {
 public:
  void Add(const RevisionStamp& stamp);
  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  // Returns nothing if it is malformed. The authors point into `row`.
  static std::optional<std::vector<RevisionStamp>> Decode(std::string_view row);

 private:
  std::string bytes_;
  RevisionStamp last_;
  std::map<std::string_view, std::size_t> authors_;
};
}  // namespace holdfast
