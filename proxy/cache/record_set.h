#pragma once
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/api/key_range.h"
#include "core/api/record.h"

namespace holdfast::proxy {
// Records in the order of their keys. They lie in blocks that copies of a set share until one of
// them changes the block, so a long read can keep a version that does not change.
class RecordSet {
 public:
  using Block = std::vector<RecordPtr>;  // Never empty.
  using Blocks = std::vector<std::shared_ptr<Block>>;
  static constexpr std::size_t kMaxBlockRecords = 512;

  // The records of a range as they were when it was made, which it gives a block at a time.
  class Snapshot {
   public:
    [[nodiscard]] std::size_t count() const { return count_; }
    [[nodiscard]] std::size_t blocks() const { return blocks_.size(); }
    [[nodiscard]] std::span<const RecordPtr> block(std::size_t index) const;
    [[nodiscard]] Blocks TakeBlocks() { return std::move(blocks_); }

   private:
    friend class RecordSet;

    Blocks blocks_;
    std::size_t begin_ = 0;  // In the first block.
    std::size_t end_ = 0;    // In the last.
    std::size_t count_ = 0;
  };

  // Null if there is none.
  [[nodiscard]] const Record* Find(std::string_view key) const;
  [[nodiscard]] Snapshot Read(const KeyRange& range) const;
  // Both return the record that the key had, or null.
  RecordPtr Put(const RecordPtr& record);
  RecordPtr Erase(std::string_view key);
  // Empties the set. Freeing a large one takes long, so that is left to the caller.
  [[nodiscard]] Blocks TakeBlocks();

 private:
  struct Position {
    std::size_t block = 0;
    std::size_t index = 0;  // Past the block's end only in the last one.
    bool found = false;
  };

  [[nodiscard]] Position LowerBound(std::string_view key) const;
  Block& Own(std::size_t block);

  Blocks blocks_;
};
}  // namespace holdfast::proxy
