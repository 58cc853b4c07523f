#pragma once
#include <cstdint>
#include <string>

#include "core/base/result.h"
#include "core/member/restore.h"

// Work on backups, and on the data directories of members that are not running. Errors name the
// file.
namespace holdfast {
// Reads and checks the whole of a file from `snapshot save`, ours or etcdctl's, or a scheduled one.
Result<StateSummary> InspectBackup(const std::string& file);
// Fills an empty data directory. The cluster that is then founded with it, by the usual flags,
// begins with the backup's state. It is enough to restore for one member. The result is the new
// state's.
Result<StateSummary> RestoreBackup(const std::string& file, const std::string& data_dir,
                                   std::int64_t revision_jump = kRevisionJump);

// Changes nothing that a start would not.
Result<StateSummary> InspectDirectory(const std::string& data_dir);
// The next start, whatever its flags, founds a cluster of this member alone from all that its log
// holds. That cluster turns the old members away. The old files are kept aside.
Result<StateSummary> RecoverDirectory(const std::string& data_dir);
}  // namespace holdfast
