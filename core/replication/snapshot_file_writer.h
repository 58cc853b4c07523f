#pragma once
#include <functional>
#include <memory>
#include <optional>

#include "core/env/env.h"
#include "core/storage/snapshot_file.h"

namespace holdfast {
// Writes a snapshot's pieces on the snapshot worker. Destroying it before Commit discards the file.
class SnapshotFileWriter {
 public:
  SnapshotFileWriter(const Env& env, std::string_view purpose, LogIndex index);
  ~SnapshotFileWriter();

  void Append(std::string piece);
  void Commit();

  // The caller bounds the difference between the pieces that it gave and these.
  [[nodiscard]] std::uint64_t written() const { return progress_->written; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  // Set once it is committed or has failed.
  [[nodiscard]] const std::optional<Status>& result() const { return progress_->result; }

 private:
  struct Progress {
    std::uint64_t written = 0;
    std::optional<Status> result;
  };
  struct Job {
    storage::SnapshotWriter writer;
    Status status;  // After a failure, later pieces are skipped.
  };
  void Run(std::function<Status(storage::SnapshotWriter&)> step, bool last);

  const Env& env_;
  std::shared_ptr<Job> job_;  // Used on the worker alone.
  std::shared_ptr<Progress> progress_ = std::make_shared<Progress>();
  std::uint64_t bytes_ = 0;
};
}  // namespace holdfast
