#pragma once
#include <memory>

#include "core/replication/snapshot_file_writer.h"
#include "core/replication/snapshot_stream.h"
#include "core/replication/wal_writer.h"

namespace holdfast {
// Saves the state, a chunk at a time, whenever the files have outgrown it. That keeps the disk's
// use, the time to start and the cost per write all in proportion to the state.
class SnapshotSaver {
 public:
  SnapshotSaver(const raft::Raft& raft, const MemberOptions& options, const Env& env,
                StateMachine& machine, WalWriter& wal, std::uint64_t last_bytes)
      : raft_(raft),
        options_(options),
        env_(env),
        machine_(machine),
        wal_(wal),
        last_bytes_(last_bytes) {}

  void OnApplied(const LogEntry& entry);
  // A snapshot from a peer is on disk.
  void OnInstalled(std::uint64_t bytes);
  // Saves one soon, due or not.
  void RetryNow() { retry_at_ = std::min(retry_at_, raft_.now()); }
  [[nodiscard]] bool Due() const;
  void Begin(std::unique_ptr<SnapshotStream> stream);
  void Abandon();
  // Returns when the next chunk is due, if it waits for nothing else.
  Instant Flush();

  [[nodiscard]] std::uint64_t saved() const { return saved_; }

 private:
  void End(const Status& result);

  const raft::Raft& raft_;
  const MemberOptions& options_;
  const Env& env_;
  StateMachine& machine_;
  WalWriter& wal_;
  std::unique_ptr<SnapshotStream> stream_;  // Null again once `writer_` has all of it.
  std::unique_ptr<SnapshotFileWriter> writer_;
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
