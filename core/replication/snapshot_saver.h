#pragma once
#include <memory>

#include "core/replication/snapshot_stream.h"
#include "core/replication/wal_writer.h"

namespace holdfast {
// Saves the state, a chunk at a time, whenever the files have outgrown it. That keeps the disk's
// use, the time to start and the cost per write all in proportion to the state.
class SnapshotSaver {
 public:
  SnapshotSaver(Context& context, StateMachine& machine, WalWriter& log, std::uint64_t last_bytes)
      : context_(context), machine_(machine), log_(log), last_bytes_(last_bytes) {}

  void NoteApplied(const LogEntry& entry);
  // A snapshot from a peer is on disk.
  void NoteInstalled(std::uint64_t bytes);
  // Saves one soon, due or not.
  void Hurry() { retry_at_ = std::min(retry_at_, context_.now); }
  // Returns when the next chunk is due, if it waits for nothing else.
  Instant Flush();

  [[nodiscard]] std::uint64_t saved() const { return saved_; }

 private:
  [[nodiscard]] bool Due() const;
  void End(const Status& result);

  Context& context_;
  StateMachine& machine_;
  WalWriter& log_;
  std::unique_ptr<SnapshotStream> stream_;  // Null again once all of it is with the spool.
  std::unique_ptr<SnapshotSpool> spool_;
  LogIndex index_;
  std::uint64_t pieces_ = 0;
  std::uint64_t last_bytes_;
  std::uint64_t log_bytes_ = 0;
  std::uint64_t log_entries_ = 0;
  std::uint64_t saved_ = 0;
  Instant next_piece_;
  Instant retry_at_ = kNever;
};
}  // namespace holdfast
