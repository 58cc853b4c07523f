#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/result.h"
#include "core/member/restore.h"

// Work on backups, and on the data directories of members that are not running. Errors name the
// file.
namespace holdfast {
// Reads and checks the whole of a backup, or of a snapshot of etcd.
Result<StateSummary> InspectBackup(const std::string& file);

struct RestoreRequest {
  std::string file;
  std::string data_dir;
  // See RestoreOptions.
  std::optional<std::int64_t> revision_jump;
  bool skip_hash_check = false;
  // NAME=URL for each founder. If there are any, they take the place of the member's own list.
  std::vector<std::string> initial_cluster;
};

// Fills an empty data directory. The cluster that is then founded with it, by the usual flags,
// begins with the backup's state. It is enough to restore for one member. The result is the new
// state's.
Result<StateSummary> RestoreBackup(const RestoreRequest& request);

// Changes nothing that a start would not.
Result<StateSummary> InspectDirectory(const std::string& data_dir);
// The next start, whatever its flags, founds a cluster of this member alone from all that its log
// holds. That cluster turns the old members away. The old files are kept aside.
Result<StateSummary> RecoverDirectory(const std::string& data_dir);
}  // namespace holdfast
