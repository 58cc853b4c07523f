#pragma once
#include <memory>

#include "core/io/loop.h"
#include "core/member/member.h"
#include "core/runtime/runtime.h"
#include "core/storage/snapshot_file.h"

namespace holdfast {
// Saves a backup each interval, named by the time in UTC, and removes all but the newest few.
class Backups {
 public:
  static Result<std::unique_ptr<Backups>> Start(Loop& loop, Logger& log, Member& member,
                                                const RuntimeOptions& options);

 private:
  Backups(Loop& loop, Logger& log, Member& member, const RuntimeOptions& options,
          std::unique_ptr<storage::FileSystem> folder);

  void Begin();
  void Step();
  Status Prune();

  Logger& log_;
  Member& member_;
  Duration interval_;
  std::size_t keep_;
  std::unique_ptr<storage::FileSystem> folder_;
  std::unique_ptr<StateReader> reader_;
  std::optional<storage::SnapshotWriter>
      writer_;  // With `status_`, the worker's while it has a job.
  Status status_;
  std::string name_;
  Timer timer_;
  std::unique_ptr<Worker> worker_;
};
}  // namespace holdfast
