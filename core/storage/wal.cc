#include "core/storage/wal.h"

#include <fmt/core.h>

#include "core/base/checksum.h"
#include "core/storage/files.h"

namespace holdfast::storage {
namespace {
constexpr std::string_view kLogMagic = "HOLDFSTL";
// The kernel can reuse the pages of such a batch for the next, which is quicker than new ones.
constexpr std::size_t kLargeBatchBytes = 256 << 10;

std::string SegmentPreamble(std::uint64_t directory, std::uint64_t number) {
  std::string body;
  AppendFixed(body, directory);
  AppendFixed(body, number);
  return EncodePreamble(kLogMagic, body);
}
}  // namespace

// Plays batches, in order, on top of a snapshot.
class Wal::Replay {
 public:
  explicit Replay(EntryId snapshot) : snapshot_(snapshot) {}

  void Add(ReadBatch batch) {
    const WalBatchHead& head = batch.head;
    contents_.hard_state = head.hard_state;
    contents_.committed = std::max(contents_.committed, head.committed);
    contents_.end = head.last;
    std::vector<LogEntry>& entries = contents_.entries;
    if (head.previous.index <= snapshot_.index) {
      // Whether the log runs through the snapshot's own entry. If not, it is a branch that lost.
      entries.clear();
      state_ = head.previous == snapshot_ ? State::kAttached : State::kElsewhere;
    } else if (state_ == State::kAttached) {
      const std::size_t kept = head.previous.index - snapshot_.index;
      if (kept <= entries.size() && entries[kept - 1].term == head.previous.term) {
        entries.resize(kept);
      } else {
        state_ = State::kBroken;
      }
    }
    for (LogEntry& entry : batch.entries) {
      if (entry.kind == EntryKind::kMembership) contents_.last_membership = entry;
      if (entry.index == snapshot_.index && entry.term == snapshot_.term) {
        state_ = State::kAttached;
      } else if (entry.index > snapshot_.index && state_ == State::kAttached) {
        entries.push_back(std::move(entry));
      }
    }
    if (state_ == State::kAttached) sure_committed_ = contents_.committed;
  }

  // Batches are missing here. They may have replaced any entry that was not yet committed.
  void Gap(Error cause) {
    if (!contents_.damage) contents_.damage = std::move(cause);
    state_ = State::kBroken;
  }

  WalContents Finish() && {
    if (state_ == State::kBroken && !contents_.damage) {
      contents_.damage = Damage("the log", "entries are missing from it");
    }
    contents_.whole = state_ != State::kBroken;
    if (state_ == State::kElsewhere) contents_.end = snapshot_;
    if (state_ == State::kBroken) {
      contents_.committed = sure_committed_;
      std::erase_if(contents_.entries,
                    [&](const LogEntry& e) { return e.index > sure_committed_; });
    }
    return std::move(contents_);
  }

 private:
  enum class State : std::uint8_t { kAttached, kElsewhere, kBroken };

  EntryId snapshot_;
  State state_ = State::kBroken;  // Until a batch reaches back to the snapshot.
  LogIndex sure_committed_;
  WalContents contents_;
};

std::uint64_t Wal::Salt(std::uint64_t number) const {
  return Checksum(SegmentPreamble(directory_, number));
}

Status Wal::Check(FileSystem& files, std::uint64_t directory, std::uint64_t number, bool last) {
  const auto read = [&]() -> Status {
    Replay replay(EntryId{Term(), LogIndex(UINT64_MAX)});  // Beyond every entry, so none is kept.
    HOLDFAST_TRY(Wal(files, directory, 0).ReadSegment(number, last, replay));
    const std::optional<Error> damage = std::move(replay).Finish().damage;
    return damage ? Status(*damage) : Status();
  };
  // The writer can overtake a read, which then shows a batch after one that was not yet written.
  // Real damage is at the same place the second time.
  const Status first = read();
  if (first.ok()) return {};
  const Status second = read();
  return !second.ok() && second.error().message == first.error().message ? second : Status();
}

Status Wal::Create(const WalBatchHead& first) { return BeginSegment(WalBatch(first)); }

// A segment appears with its first batch already in it, so none is ever empty.
Status Wal::BeginSegment(const WalBatch& first) {
  const std::uint64_t number = segments_.empty() ? 1 : segments_.back().number + 1;
  const std::string name = NumberedName(kLogPrefix, number);
  std::string bytes = SegmentPreamble(directory_, number);
  bytes += first.FrameAt(Salt(number), bytes.size());
  bytes += first.body.Joined();
  HOLDFAST_TRY(WriteWhole(files_, name, bytes));
  HOLDFAST_ASSIGN(auto file, files_.Open(name));
  file_ = std::move(file);
  size_ = zeroed_ = bytes.size();
  full_ = false;
  segments_.push_back({number, first.previous});
  return {};
}

// A sync that need not record a new length for the file takes half the time.
void Wal::ZeroAhead(std::uint64_t end, std::size_t batch_bytes) {
  const std::size_t ahead = segment_bytes_ / 32 / 64 * 64;
  if (end <= zeroed_ || batch_bytes > ahead / 2) return;
  zeroed_ = end + ahead;
  // Without room for them, the batches that follow find out for themselves.
  static_cast<void>(file_->Write(end, std::string(ahead, '\0')));
}

Status Wal::Append(const WalBatch& batch) {
  // Part of a failed write must be overwritten first: it would be damage once a segment followed
  // it.
  if ((full_ || size_ >= segment_bytes_) && !torn_) return BeginSegment(batch);
  torn_ = true;
  const std::string frame = batch.FrameAt(Salt(segments_.back().number), size_);
  std::vector<std::string_view> pieces = batch.body.Pieces();
  pieces.insert(pieces.begin(), frame);
  HOLDFAST_TRY(file_->WritePieces(size_, pieces));
  ZeroAhead(size_ + batch.size(), batch.size());
  HOLDFAST_TRY(file_->Sync());
  if (batch.size() >= kLargeBatchBytes) file_->Uncache(size_, batch.size());
  size_ += batch.size();
  torn_ = false;
  return {};
}

std::vector<std::string> Wal::Release(LogIndex index) {
  std::size_t needless = 0;
  for (std::size_t i = 0; i < segments_.size(); ++i) {
    if (segments_[i].previous <= index) needless = i;
  }
  std::vector<std::string> names;
  for (; needless > 0; --needless) {
    names.push_back(NumberedName(kLogPrefix, segments_.front().number));
    segments_.pop_front();
  }
  return names;
}

Status Wal::ReadSegment(std::uint64_t number, bool last, Replay& replay) {
  const std::string name = NumberedName(kLogPrefix, number);
  auto whole = ReadWhole(files_, name);
  if (!whole.ok() && whole.error().code == Code::kDataLoss && !last) {
    segments_.push_back({number, LogIndex(UINT64_MAX)});
    replay.Gap(whole.error());
    return {};
  }
  HOLDFAST_TRY(whole);
  const SharedBytes bytes(std::move(*whole));
  const std::string expected = SegmentPreamble(directory_, number);
  if (const auto preamble = DecodePreamble(kLogMagic, bytes.view(), name); !preamble.ok()) {
    if (preamble.error().code != Code::kDataLoss) return preamble.error();
    replay.Gap(preamble.error());
  } else if (!bytes.view().starts_with(expected)) {
    return Error(Code::kFailedPrecondition, name + " comes from another data directory");
  }

  const std::uint64_t salt = Salt(number);
  segments_.push_back({number, LogIndex(UINT64_MAX)});
  std::size_t offset = expected.size();
  const std::size_t zeros_from = bytes.view().find_last_not_of('\0') + 1;
  while (offset < zeros_from) {
    if (std::optional<ReadBatch> batch = DecodeBatch(bytes, salt, offset)) {
      if (offset == expected.size()) segments_.back().previous = batch->head.previous.index;
      last_batch_ = offset;
      offset += batch->size;
      replay.Add(std::move(*batch));
      continue;
    }
    // A batch is written only once all before it is synced. So bad bytes with a batch or a segment
    // after them are damage, and others are a write that a crash interrupted.
    const std::optional<std::size_t> next = FindBatch(bytes, salt, offset);
    if (!next && last) break;
    replay.Gap(Damage(name, fmt::format("the batch at byte {} fails its checksum", offset)));
    offset = next.value_or(bytes.size());
  }
  if (!last) return {};
  if (offset == expected.size())
    return Damage(name, "it is the newest segment, and none of it can be read");
  size_ = offset;
  return {};
}

Result<WalContents> Wal::Open(EntryId snapshot) {
  HOLDFAST_ASSIGN(const auto numbers, ListNumbered(files_, kLogPrefix));
  if (numbers.empty()) return Damage("the log", "all of its files are missing");
  Replay replay(snapshot);
  for (const std::uint64_t number : numbers) {
    HOLDFAST_TRY(ReadSegment(number, number == numbers.back(), replay));
  }
  return std::move(replay).Finish();
}

Status Wal::Resume() {
  HOLDFAST_ASSIGN(auto file, files_.Open(NumberedName(kLogPrefix, segments_.back().number)));
  file_ = std::move(file);
  // What a killed process wrote may be in the kernel's cache alone, and is about to be
  // acknowledged.
  HOLDFAST_TRY(file_->Truncate(size_));
  // If its sync failed, the kernel shows the last batch but will never store it, unless it is
  // written again. A member whose disk is merely full must still start.
  HOLDFAST_ASSIGN(std::string read, file_->Read(last_batch_, size_ - last_batch_));
  const SharedBytes batch(std::move(read));
  // Or it has dropped the batch since Open saw it, and the next start will find a torn tail.
  if (!DecodeBatch(batch, Salt(segments_.back().number) + last_batch_, 0)) {
    return Error(Code::kInternal, "the end of the log changed while it was read; start again");
  }
  const Status written = file_->Write(last_batch_, batch.view());
  if (!written.ok() && written.error().code != Code::kResourceExhausted) return written;
  HOLDFAST_TRY(file_->Sync());
  return files_.SyncNames();
}

Status Wal::Rebuild(EntryId snapshot, const WalContents& contents) {
  const std::vector<LogEntry>& entries = contents.entries;
  const EntryId last =
      entries.empty() ? snapshot : EntryId{entries.back().term, entries.back().index};
  WalBatch batch({contents.hard_state, snapshot, last, std::min(contents.committed, last.index)});
  for (const LogEntry& entry : entries) EncodeEntry(batch.body, entry);
  // The old last segment may end in a torn write, which is damage once a segment follows it. A
  // crash before the old ones are gone therefore leads back here, and loses nothing.
  HOLDFAST_TRY(BeginSegment(batch));
  for (; segments_.size() > 1; segments_.pop_front()) {
    HOLDFAST_TRY(SetAside(files_, NumberedName(kLogPrefix, segments_.front().number)));
  }
  return files_.SyncNames();
}
}  // namespace holdfast::storage
