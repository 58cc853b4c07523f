#include "core/storage/snapshot_file.h"

#include <fmt/core.h>

#include "core/base/bytes.h"
#include "core/base/checksum.h"
#include "core/storage/files.h"

namespace holdfast::storage {
namespace {
constexpr std::string_view kSnapshotMagic = "HOLDFSTS";
constexpr std::size_t kMaxHeadBytes = 1 << 20;
constexpr std::size_t kChunkFrameBytes = 16;
// Syncing as it goes keeps one large flush from holding up the log's.
constexpr std::uint64_t kSyncEveryBytes = 512 << 10;

std::uint64_t ChunkSeed(EntryId last, std::uint64_t number) {
  return (Raw(last.index) << 24) + number;
}
}  // namespace

std::string EncodeSnapshotHead(const SnapshotHead& head) {
  std::string body;
  AppendFixed(body, head.cluster);
  AppendVarint(body, Raw(head.last.term));
  AppendVarint(body, Raw(head.last.index));
  AppendVarint(body, static_cast<std::uint64_t>(head.clock.time_since_epoch().count()));
  AppendSized(body, head.membership);
  AppendFixed(body, head.source);
  for (const ClusterId ancestor : head.ancestors) AppendFixed(body, ancestor);
  return EncodePreamble(kSnapshotMagic, body);
}

Result<SnapshotHead> DecodeSnapshotHead(std::string_view piece, std::string_view name) {
  HOLDFAST_ASSIGN(const auto preamble, DecodePreamble(kSnapshotMagic, piece, name));
  ByteReader reader(preamble.body);
  SnapshotHead head;
  head.cluster = reader.Fixed<ClusterId>();
  head.last.term = Term(reader.Varint());
  head.last.index = LogIndex(reader.Varint());
  head.clock = ClusterTime(Duration(reader.Varint()));
  head.membership = reader.Sized();
  head.source = reader.Fixed<MemberId>();
  while (reader.ok() && !reader.empty()) head.ancestors.push_back(reader.Fixed<ClusterId>());
  if (!reader.ok()) return Damage(name, "its header is cut short");
  return head;
}

void AppendSnapshotChunk(std::string& out, EntryId last, std::uint64_t number,
                         std::string_view chunk) {
  AppendFixed(out, static_cast<std::uint64_t>(chunk.size()));
  AppendFixed(out, Checksum(chunk, ChunkSeed(last, number)));
  out.append(chunk);
}

Result<std::string_view> DecodeSnapshotChunk(std::string_view piece, EntryId last,
                                             std::uint64_t number, std::string_view name) {
  ByteReader reader(piece);
  const auto size = reader.Fixed<std::uint64_t>();
  const auto checksum = reader.Fixed<std::uint64_t>();
  const std::string_view chunk = reader.Take(size);
  if (!reader.ok() || Checksum(chunk, ChunkSeed(last, number)) != checksum) {
    return Damage(name, fmt::format("chunk {} is cut short or fails its checksum", number));
  }
  return chunk;
}

SnapshotWriter::SnapshotWriter(FileSystem& files, std::string_view purpose, std::string name)
    : files_(files),
      partial_(fmt::format("{}{}{}", kSnapshotPrefix, purpose, kPartialSuffix)),
      name_(std::move(name)) {}

Status SnapshotWriter::Append(std::string_view piece) {
  if (!file_) {
    HOLDFAST_ASSIGN(auto file, files_.Create(partial_));
    file_ = std::move(file);
  }
  HOLDFAST_TRY(file_->Write(size_, piece));
  size_ += piece.size();
  if (size_ - synced_ < kSyncEveryBytes) return {};
  synced_ = size_;
  return file_->Sync();
}

Status SnapshotWriter::Commit() {
  HOLDFAST_TRY(file_->Sync());
  file_.reset();
  HOLDFAST_TRY(files_.Rename(partial_, name_));
  HOLDFAST_TRY(files_.SyncNames());
  HOLDFAST_ASSIGN(const auto numbers, ListNumbered(files_, kSnapshotPrefix));
  for (const std::uint64_t number : numbers) {
    if (number < numbers.back()) HOLDFAST_TRY(files_.Remove(NumberedName(kSnapshotPrefix, number)));
  }
  return {};
}

void SnapshotWriter::Abandon() {
  file_.reset();
  // If this fails, the next writer or the next start-up takes the file away.
  static_cast<void>(files_.Remove(partial_));
}

Result<SnapshotReader> SnapshotReader::Open(FileSystem& files, const std::string& name) {
  HOLDFAST_ASSIGN(auto file, files.Open(name));
  return Open(std::move(file), name);
}

Result<SnapshotReader> SnapshotReader::Open(std::unique_ptr<File> file, const std::string& name) {
  HOLDFAST_ASSIGN(const auto size, file->Size());
  HOLDFAST_ASSIGN(const auto start, file->Read(0, std::min<std::uint64_t>(size, kMaxHeadBytes)));
  HOLDFAST_ASSIGN(auto head, DecodeSnapshotHead(start, name));
  SnapshotReader reader;
  reader.name_ = name;
  reader.file_ = std::move(file);
  reader.head_ = std::move(head);
  reader.size_ = size;
  reader.offset_ = DecodePreamble(kSnapshotMagic, start, name)->size;
  return reader;
}

Result<std::string> SnapshotReader::Next() {
  HOLDFAST_ASSIGN(const auto frame, file_->Read(offset_, kChunkFrameBytes));
  const auto size = std::min(ByteReader(frame).Fixed<std::uint64_t>(), size_ - offset_);
  HOLDFAST_ASSIGN(auto piece, file_->Read(offset_, kChunkFrameBytes + size));
  HOLDFAST_TRY(DecodeSnapshotChunk(piece, head_.last, ++chunks_, name_));
  offset_ += piece.size();
  return std::move(piece.erase(0, kChunkFrameBytes));
}

Status SnapshotReader::ReadRest(const std::function<Status(std::string_view)>& take) {
  while (true) {
    HOLDFAST_ASSIGN(const std::string chunk, Next());
    if (chunk.empty()) return {};
    HOLDFAST_TRY(take(chunk));
  }
}

Status WriteSnapshot(FileSystem& files, const std::string& name, const SnapshotHead& head,
                     const std::function<Result<std::string>()>& next) {
  return WriteSnapshotFrom(files, name, head, [&](const TakeChunk& take) -> Status {
    while (true) {
      HOLDFAST_ASSIGN(const std::string chunk, next());
      if (chunk.empty()) return {};
      HOLDFAST_TRY(take(chunk));
    }
  });
}

Status WriteSnapshotFrom(FileSystem& files, const std::string& name, const SnapshotHead& head,
                         const std::function<Status(const TakeChunk& take)>& state) {
  SnapshotWriter writer(files, "whole", name);
  HOLDFAST_TRY(writer.Append(EncodeSnapshotHead(head)));
  std::uint64_t number = 0;
  const TakeChunk take = [&](std::string_view chunk) {
    std::string piece;
    AppendSnapshotChunk(piece, head.last, ++number, chunk);
    return writer.Append(piece);
  };
  HOLDFAST_TRY(state(take));
  HOLDFAST_TRY(take({}));
  return writer.Commit();
}

std::string SnapshotName(LogIndex index) { return NumberedName(kSnapshotPrefix, Raw(index)); }
}  // namespace holdfast::storage
