#pragma once
#include <array>
#include <memory>

#include "core/replication/context.h"
#include "core/storage/wal.h"

namespace holdfast {
// Keeps the disk up with Raft's log, one batch at a time, and times it. Whatever arrives during one
// sync becomes the next batch.
class WalWriter {
 public:
  WalWriter(Context& context, std::unique_ptr<storage::Wal> file)
      : context_(context), file_(std::move(file)) {}

  // Tells Raft of a write that has finished.
  void Collect();
  // Begins the next write. With `closing` it seals the log without waiting for it to go quiet.
  void Flush(bool closing);

  // For a snapshot that begins now, and for one that is on disk.
  void EndSegment();
  void Release(LogIndex snapshot);

  // Everything is on disk, with a batch after it that shows it to be more than a torn tail.
  [[nodiscard]] bool sealed() const { return !batch_ && !unsealed_; }
  [[nodiscard]] bool full() const { return full_; }
  // How long the write under way has taken so far.
  [[nodiscard]] Duration stalled_for() const;
  // What a sync takes: one slow one in a row of quick ones does not count, unless it is still
  // going.
  [[nodiscard]] Duration sync_time() const;

 private:
  void Submit();

  Context& context_;
  std::shared_ptr<storage::Wal> file_;        // Used on the log worker alone.
  std::shared_ptr<storage::WalBatch> batch_;  // Under way, or waiting for room.
  std::optional<Status> result_;
  Instant began_;
  Instant retry_at_ = kNever;
  Instant finished_;
  std::array<Duration, 3> recent_{};
  std::size_t writes_ = 0;
  bool unsealed_ = true;
  bool full_ = false;
};
}  // namespace holdfast
