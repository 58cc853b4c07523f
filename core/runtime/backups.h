#pragma once
#include <memory>
#include <optional>
#include <string>

#include "core/io/loop.h"
#include "core/member/member.h"
#include "core/runtime/runtime.h"
#include "core/storage/snapshot_file.h"

namespace holdfast {
// Saves a backup whenever the newest one in the folder is an interval old, so restarts do not put
// it off. Backups are named by the time in UTC, and all but the newest few are removed. Those of
// other clusters are never counted or removed: this member may have been founded in error.
class Backups {
 public:
  Backups(Loop& loop, Member& member, const RuntimeOptions& options,
          std::unique_ptr<storage::FileSystem> folder);

 private:
  void Check();
  void Begin();
  void WritePiece();
  void End();
  // On the worker. The oldest come first.
  Result<std::vector<std::string>> ListOwn();
  Status Prune();

  Member& member_;
  Duration interval_;
  std::size_t keep_;
  std::unique_ptr<storage::FileSystem> folder_;
  std::unique_ptr<StateReader> reader_;
  // These five are the worker's while it has a job.
  ClusterId cluster_{};
  std::optional<storage::SnapshotWriter> writer_;
  Status status_;
  std::string name_;
  Duration newest_{};  // Since 1970.
  Timer timer_;
  Timer stuck_timer_;
  std::unique_ptr<Worker> worker_;
};
}  // namespace holdfast
