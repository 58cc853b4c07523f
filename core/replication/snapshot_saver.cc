#include "core/replication/snapshot_saver.h"

#include <fmt/core.h>

namespace holdfast {
namespace {
constexpr std::uint64_t kMaxUnwrittenPieces = 4;
constexpr std::size_t kEntryOverheadBytes = 64;  // With its share of a batch and a seal.
constexpr Duration kRetryAfter = 5s;
}  // namespace

void SnapshotSaver::OnApplied(const LogEntry& entry) {
  log_bytes_ += kEntryOverheadBytes + entry.data.size();
  ++log_entries_;
}

void SnapshotSaver::OnInstalled(std::uint64_t bytes) {
  Abandon();
  last_bytes_ = bytes;
  log_bytes_ = log_entries_ = 0;
}

bool SnapshotSaver::Due() const {
  // A snapshot records its last entry's term (thesis, 5.1). The current term is synced first, or a
  // crash could leave a snapshot from a later term than the WAL knows.
  if (writer_ || !raft_.hard_state_synced()) return false;
  if (retry_at_ != kNever) return raft_.now() >= retry_at_;
  const MemberOptions& options = options_;
  if (options.snapshot_entries != 0 && log_entries_ >= options.snapshot_entries) return true;
  // While the state only grows, a snapshot would be as large as what it replaces. It is then worth
  // its cost only to keep the replay at a restart short.
  const std::uint64_t state = machine_.bytes();
  return log_entries_ > 0 && (last_bytes_ + log_bytes_ > 2 * state + options.snapshot_bytes ||
                              log_bytes_ > std::max(16 * options.snapshot_bytes, last_bytes_));
}

void SnapshotSaver::Begin(std::unique_ptr<SnapshotStream> stream) {
  stream_ = std::move(stream);
  index_ = stream_->index();
  writer_ = std::make_unique<SnapshotFileWriter>(env_, "own", index_);
  pieces_ = log_bytes_ = log_entries_ = 0;
  retry_at_ = kNever;
  wal_.EndSegment();
}

void SnapshotSaver::Abandon() {
  stream_.reset();
  writer_.reset();
}

Instant SnapshotSaver::Flush() {
  if (writer_ && writer_->result()) End(*writer_->result());
  if (!stream_ || pieces_ - writer_->written() >= kMaxUnwrittenPieces) return kNever;
  // It pauses between chunks to leave time for requests. But the log cannot be freed until the
  // snapshot is done (thesis, 5.1), so not once the log has grown by a quarter of what is written.
  if (raft_.now() < next_piece_ && log_bytes_ < writer_->bytes() / 4) return next_piece_;
  next_piece_ = raft_.now() + 2 * machine_.rest();  // The disk needs its share too.
  if (std::string piece; stream_->Next(options_.chunk_bytes, piece)) {
    ++pieces_;
    writer_->Append(std::move(piece));
  } else {
    stream_.reset();
    writer_->Commit();
  }
  return kNever;
}

void SnapshotSaver::End(const Status& result) {
  if (result.ok()) {
    ++saved_;
    last_bytes_ = writer_->bytes();
    wal_.Release(index_);
    env_.log.Debug(fmt::format("saved a snapshot of {} bytes", last_bytes_));
  } else {
    retry_at_ = raft_.now() + kRetryAfter;
    env_.log.Warn("a snapshot was not saved, so the log is kept: " + result.error().message);
  }
  Abandon();
}
}  // namespace holdfast
