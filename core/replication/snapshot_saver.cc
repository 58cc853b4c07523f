#include "core/replication/snapshot_saver.h"

#include <fmt/core.h>

namespace holdfast {
namespace {
constexpr std::uint64_t kMaxUnwrittenPieces = 4;
constexpr std::size_t kEntryOverheadBytes = 64;  // With its share of a batch and a seal.
constexpr Duration kRetryAfter = 5s;
}  // namespace

void SnapshotSaver::NoteApplied(const LogEntry& entry) {
  log_bytes_ += kEntryOverheadBytes + entry.data.size();
  ++log_entries_;
}

void SnapshotSaver::NoteInstalled(std::uint64_t bytes) {
  stream_.reset();
  spool_.reset();
  last_bytes_ = bytes;
  log_bytes_ = log_entries_ = 0;
}

bool SnapshotSaver::Due() const {
  // The disk must not get ahead of the term in which these entries were committed.
  if (!context_.raft.hard_state_synced()) return false;
  if (retry_at_ != kNever) return context_.now >= retry_at_;
  const MemberOptions& options = context_.options;
  if (options.snapshot_entries != 0 && log_entries_ >= options.snapshot_entries) return true;
  // While the state only grows, a snapshot would be as large as what it replaces. It is then worth
  // its cost only to keep the replay at a restart short.
  const std::uint64_t state = machine_.bytes();
  return log_entries_ > 0 && (last_bytes_ + log_bytes_ > 2 * state + options.snapshot_bytes ||
                              log_bytes_ > std::max(16 * options.snapshot_bytes, last_bytes_));
}

Instant SnapshotSaver::Flush() {
  if (context_.corrupt) {
    stream_.reset();
    spool_.reset();
    return kNever;
  }
  if (spool_ && spool_->result()) End(*spool_->result());
  if (!spool_ && Due()) {
    stream_ = std::make_unique<SnapshotStream>(context_, machine_);
    index_ = stream_->index();
    spool_ = std::make_unique<SnapshotSpool>(context_.world, "own", index_);
    pieces_ = log_bytes_ = log_entries_ = 0;
    retry_at_ = kNever;
    log_.EndSegment();
  }
  if (!stream_ || pieces_ - spool_->written() >= kMaxUnwrittenPieces) return kNever;
  // Resting must not let the log, which cannot be freed meanwhile, grow by over a quarter as much.
  if (context_.now < next_piece_ && log_bytes_ < spool_->bytes() / 4) return next_piece_;
  next_piece_ = context_.now + 2 * machine_.rest();  // The disk needs its share too.
  if (std::string piece; stream_->Next(context_.options.chunk_bytes, piece)) {
    ++pieces_;
    spool_->Append(std::move(piece));
  } else {
    stream_.reset();
    spool_->Commit();
  }
  return kNever;
}

void SnapshotSaver::End(const Status& result) {
  if (result.ok()) {
    ++saved_;
    last_bytes_ = spool_->bytes();
    log_.Release(index_);
    context_.log().Debug(fmt::format("saved a snapshot of {} bytes", last_bytes_));
  } else {
    retry_at_ = context_.now + kRetryAfter;
    context_.log().Warn("a snapshot was not saved, so the log is kept: " + result.error().message);
  }
  stream_.reset();
  spool_.reset();
}
}  // namespace holdfast
