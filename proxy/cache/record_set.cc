#include "proxy/cache/record_set.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace holdfast::proxy {
namespace {
template <typename Vector>
auto IteratorAt(Vector& items, std::size_t index) {
  return items.begin() + static_cast<std::ptrdiff_t>(index);
}
}  // namespace

std::span<const RecordPtr> RecordSet::Snapshot::block(std::size_t index) const {
  std::span<const RecordPtr> records = *blocks_[index];
  if (index + 1 == blocks_.size()) records = records.first(end_);
  return index == 0 ? records.subspan(begin_) : records;
}

RecordSet::Position RecordSet::LowerBound(std::string_view key) const {
  if (blocks_.empty()) return {};
  const auto block = std::partition_point(blocks_.begin(), blocks_.end() - 1, [&](const auto& one) {
    return one->back()->key() < key;
  });
  const Block& records = **block;
  const auto record =
      std::ranges::partition_point(records, [&](const auto& one) { return one->key() < key; });
  return {static_cast<std::size_t>(block - blocks_.begin()),
          static_cast<std::size_t>(record - records.begin()),
          record != records.end() && (*record)->key() == key};
}

const Record* RecordSet::Find(std::string_view key) const {
  const Position at = LowerBound(key);
  return at.found ? (*blocks_[at.block])[at.index].get() : nullptr;
}

RecordSet::Snapshot RecordSet::Read(const KeyRange& range) const {
  Snapshot snapshot;
  const auto inside = [&](const RecordPtr& record) { return range.Contains(record->key()); };
  const Position first = LowerBound(range.begin);
  snapshot.begin_ = first.index;
  for (std::size_t next = first.block, from = first.index; next < blocks_.size(); from = 0) {
    const Block& records = *snapshot.blocks_.emplace_back(blocks_[next++]);
    const auto end = inside(records.back())
                         ? records.end()
                         : std::partition_point(IteratorAt(records, from), records.end(), inside);
    snapshot.end_ = static_cast<std::size_t>(end - records.begin());
    snapshot.count_ += snapshot.end_ - from;
    if (end != records.end()) break;
  }
  return snapshot;
}

RecordSet::Block& RecordSet::Own(std::size_t block) {
  std::shared_ptr<Block>& records = blocks_[block];
  if (records.use_count() > 1) records = std::make_shared<Block>(*records);
  return *records;
}

RecordPtr RecordSet::Put(const RecordPtr& record) {
  const Position at = LowerBound(record->key());
  if (blocks_.empty()) blocks_.push_back(std::make_shared<Block>());
  Block& records = Own(at.block);
  if (at.found) return std::exchange(records[at.index], record);
  records.insert(IteratorAt(records, at.index), record);
  if (records.size() <= kMaxBlockRecords) return nullptr;
  const auto middle = IteratorAt(records, records.size() / 2);
  blocks_.insert(IteratorAt(blocks_, at.block + 1),
                 std::make_shared<Block>(std::make_move_iterator(middle),
                                         std::make_move_iterator(records.end())));
  records.erase(middle, records.end());
  records.shrink_to_fit();
  return nullptr;
}

RecordPtr RecordSet::Erase(std::string_view key) {
  const Position at = LowerBound(key);
  if (!at.found) return nullptr;
  Block& records = Own(at.block);
  RecordPtr old = std::move(records[at.index]);
  records.erase(IteratorAt(records, at.index));
  // Deletions must not leave many blocks that are nearly empty.
  if (at.block > 0 && blocks_[at.block - 1]->size() + records.size() <= kMaxBlockRecords / 4) {
    std::ranges::move(records, std::back_inserter(Own(at.block - 1)));
    records.clear();
  }
  if (records.size() < records.capacity() / 4) records.shrink_to_fit();
  if (records.empty()) blocks_.erase(IteratorAt(blocks_, at.block));
  return old;
}

RecordSet::Blocks RecordSet::TakeBlocks() { return std::exchange(blocks_, {}); }
}  // namespace holdfast::proxy
