#include "core/storage/wal_batch.h"

#include <cstring>

#include "core/base/checksum.h"

namespace holdfast::storage {
namespace {
struct Frame {
  std::uint64_t place;  // The salt plus the offset, all before which had been synced.
  std::uint64_t size;   // Of the body that follows.
  std::uint64_t checksum;
};

void AppendEntryId(std::string& out, EntryId id) {
  AppendVarint(out, Raw(id.term));
  AppendVarint(out, Raw(id.index));
}

EntryId ReadEntryId(ByteReader& reader) {
  const Term term(reader.Varint());
  return {term, LogIndex(reader.Varint())};
}
}  // namespace

WalBatch::WalBatch(const WalBatchHead& head) : previous(head.previous.index) {
  body.AppendWith([&](std::string& bytes) {
    AppendVarint(bytes, Raw(head.hard_state.term));
    AppendFixed(bytes, head.hard_state.vote);
    AppendEntryId(bytes, head.hard_state.lost_through);
    AppendEntryId(bytes, head.previous);
    AppendEntryId(bytes, head.last);
    AppendVarint(bytes, Raw(head.committed));
  });
}

std::string WalBatch::FrameAt(std::uint64_t salt, std::uint64_t offset) const {
  std::string frame;
  AppendFixed(frame,
              Frame{salt + offset, body.size(), ChecksumOfPieces(body.Pieces(), salt + offset)});
  return frame;
}

std::size_t WalBatch::size() const { return sizeof(Frame) + body.size(); }

std::optional<ReadBatch> DecodeBatch(const SharedBytes& segment, std::uint64_t salt,
                                     std::size_t offset) {
  ByteReader outer(segment.view().substr(offset));
  const auto frame = outer.Fixed<Frame>();
  if (frame.place != salt + offset) return std::nullopt;
  const std::string_view body = outer.Take(frame.size);
  if (!outer.ok() || Checksum(body, frame.place) != frame.checksum) return std::nullopt;

  ByteReader reader(body);
  ReadBatch batch;
  batch.size = sizeof frame + body.size();
  WalBatchHead& head = batch.head;
  head.hard_state.term = Term(reader.Varint());
  head.hard_state.vote = reader.Fixed<MemberId>();
  head.hard_state.lost_through = ReadEntryId(reader);
  head.previous = ReadEntryId(reader);
  head.last = ReadEntryId(reader);
  head.committed = LogIndex(reader.Varint());
  for (LogIndex index = head.previous.index + 1; index <= head.last.index; ++index) {
    std::optional<LogEntry> entry = DecodeEntry(reader, segment, index);
    if (!entry) return std::nullopt;
    batch.entries.push_back(std::move(*entry));
  }
  if (!reader.ok()) return std::nullopt;
  return batch;
}

std::optional<std::size_t> FindBatch(const SharedBytes& segment, std::uint64_t salt,
                                     std::size_t offset) {
  for (++offset; offset + sizeof(Frame) <= segment.size(); ++offset) {
    std::uint64_t place = 0;
    std::memcpy(&place, segment.view().data() + offset, sizeof place);
    if (place == salt + offset && DecodeBatch(segment, salt, offset)) return offset;
  }
  return std::nullopt;
}
}  // namespace holdfast::storage
