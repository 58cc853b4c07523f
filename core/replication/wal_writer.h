#pragma once
#include <array>
#include <memory>

#include "core/base/histogram.h"
#include "core/env/env.h"
#include "core/env/member_options.h"
#include "core/peer/event_log.h"
#include "core/raft/raft.h"
#include "core/storage/wal.h"

namespace holdfast {
// Keeps the WAL up with Raft's log, one batch at a time. Wal::Append writes and syncs each on a
// worker. Whatever arrives during one sync becomes the next batch.
class WalWriter {
 public:
  WalWriter(const raft::Raft& raft, const Env& env, EventLog& events,
            std::unique_ptr<storage::Wal> file)
      : raft_(raft), env_(env), events_(events), file_(std::move(file)) {}

  // Returns true if the write under way has been synced since the last call.
  bool CollectSync();
  // Whether a batch should follow the last entries though nothing is new. It records the commit
  // index, and shows those entries to be more than a torn tail. With `closing` it waits for no
  // lull.
  [[nodiscard]] bool WantsToRecordCommit(bool closing) const;
  // Begins Raft's next write, or repeats one that found the disk full.
  void Flush(const std::optional<raft::Write>& write);

  // For a snapshot that begins now, and for one that is on disk.
  void EndSegment();
  void Release(LogIndex snapshot);

  // Everything is on disk, with a batch after it that shows it to be more than a torn tail.
  [[nodiscard]] bool tail_confirmed() const { return !batch_ && !tail_unconfirmed_; }
  [[nodiscard]] bool full() const { return full_; }
  // How long the write under way has taken so far.
  [[nodiscard]] Duration stalled_for() const;
  // What a sync takes: one slow one in a row of quick ones does not count, unless it is still
  // going.
  [[nodiscard]] Duration sync_time() const;
  [[nodiscard]] const Histogram<1000, 14>& sync_times() const { return sync_times_; }
  [[nodiscard]] std::uint64_t bytes_written() const { return bytes_written_; }
  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }

 private:
  void Submit();

  const raft::Raft& raft_;
  const Env& env_;
  EventLog& events_;
  std::shared_ptr<storage::Wal> file_;        // Used on the log worker alone.
  std::shared_ptr<storage::WalBatch> batch_;  // Under way, or waiting for room.
  std::optional<Status> result_;
  Instant began_;
  Instant retry_at_ = kNever;
  Instant finished_;
  std::array<Duration, 3> recent_{};
  std::size_t writes_ = 0;
  bool tail_unconfirmed_ = true;
  bool full_ = false;
  Histogram<1000, 14> sync_times_;
  std::uint64_t bytes_written_ = 0;
  std::optional<Exit> exit_;
};
}  // namespace holdfast
