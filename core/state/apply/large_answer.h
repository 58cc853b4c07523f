#pragma once
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "core/state/mvcc/reads/range_read.h"

namespace holdfast {
// The answer of a transaction or a delete, with large ranges that have not been read yet. They are
// pinned, and are read in slices: once to learn the sizes that must come before them, and once more
// to be sent.
class LargeAnswer {
 public:
  // Building it.

  void AddBytes(std::string bytes);
  void Prepend(std::string bytes) { pieces_.push_front({Piece::Kind::kBytes, std::move(bytes)}); }
  // The fields of a RangeResponse but its header, or else only the records, in `records_field`.
  void AddRange(const std::shared_ptr<const MvccStore>& keys, RangeQuery query,
                std::size_t prefix_size, std::optional<std::uint32_t> records_field);
  // All of `message`, as one field.
  void AddMessage(std::uint32_t field, LargeAnswer message);
  [[nodiscard]] bool empty() const { return pieces_.empty(); }

  // Reading it. Each does about `size` bytes of work, and returns whether it has come to the end.

  bool Measure(std::size_t size);
  // Only once it has been measured.
  bool Read(std::size_t size, std::string& out);
  [[nodiscard]] std::size_t size() const { return size_; }
  // If so, what was read is incomplete.
  [[nodiscard]] bool damaged() const { return damaged_; }

 private:
  struct Range {
    MvccStore::Pin keys;
    RangeQuery query;
    std::size_t prefix_size;
    bool records_only;
    std::optional<RangeRead> read{};
  };
  struct Piece {
    enum class Kind : std::uint8_t { kBytes, kRange, kBegin, kEnd };
    Kind kind;
    std::string bytes{};  // For kBegin, its tag and length once it has been measured.
    std::unique_ptr<Range> range{};
    std::uint32_t field = 0;
    std::size_t start = 0;  // For kBegin, the size of all before it.
  };

  bool Step(Range& range, std::size_t size, std::string& out);

  std::list<Piece> pieces_;
  std::list<Piece> measured_;
  std::vector<Piece*> open_;  // The messages that measuring is inside.
  std::size_t size_ = 0;
  bool damaged_ = false;
};
}  // namespace holdfast
