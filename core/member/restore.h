#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/instant.h"
#include "core/base/log_state.h"
#include "core/base/result.h"

// Turns a backup, a snapshot of etcd or a survivor's data directory into a *seed*: a file with the
// state that a new cluster is founded with.
namespace holdfast {
namespace storage {
class File;
class FileSystem;
}  // namespace storage
struct AccessTables;

// Revisions are fencing tokens, so a restored cluster must not repeat those of the old cluster, nor
// those of an earlier restore of the same backup. Only a clock can tell two such restores apart. So
// the revision becomes the microseconds since 2026, which no cluster's writes outrun, plus this
// much. Nothing else counts, so a later restore is higher whichever backup it is of.
constexpr std::int64_t kRevisionJump = 1'000'000'000;

struct StateSummary {
  ClusterId cluster{};
  EntryId end;  // Of survivors, the one with the greatest has lost the least.
  // Entries at its end that it did not know to be committed. They are kept, as they may have been.
  std::uint64_t in_doubt = 0;
  Revision revision;
  std::uint64_t keys = 0;
  std::uint64_t state_bytes = 0;
  std::uint64_t digest = 0;
  std::vector<std::string> members;  // Their names.
  bool recovered = false;            // Its cluster was itself recovered, from this very member.
  bool from_etcd = false;
  std::vector<std::string> warnings{};
};

// A backup of ours or a snapshot of etcd, and what errors call it.
struct BackupFile {
  std::unique_ptr<storage::File> file;
  std::string name;
};

struct RestoreOptions {
  std::uint64_t new_id = 0;  // Random.
  std::string signing_key;  // Random. It signs logins if the file is etcd's, which has no such key.
  Duration wall_time{};     // Since 1970.
  // For a backup of ours, see kRevisionJump. A snapshot of etcd is restored as etcd does it: with a
  // jump the revision rises by that much and is compacted, and without one the history stays.
  std::optional<std::int64_t> revision_jump;
  // Accepts a snapshot of etcd whose SHA-256 is missing or wrong.
  bool skip_hash_check = false;
};

Result<StateSummary> ExamineBackup(BackupFile backup);
Result<StateSummary> ExamineBackup(storage::FileSystem& folder, const std::string& name);
// Reads only the users and roles.
Result<AccessTables> ReadAccessOfBackup(BackupFile backup);
Result<StateSummary> ExamineDirectory(storage::FileSystem& directory);

// Fails unless a backup may be restored into it.
Status CheckEmpty(storage::FileSystem& directory);

// These return what the seed holds. `open_directory` gives an empty one. It is called only once the
// whole file has proved sound, so that nothing is written otherwise.
Result<StateSummary> SeedFromBackup(
    BackupFile backup, const RestoreOptions& options,
    const std::function<Result<storage::FileSystem*>()>& open_directory);
// `new_id` is random, and `wall_time` is since 1970.
Result<StateSummary> SeedFromBackup(storage::FileSystem& folder, const std::string& name,
                                    storage::FileSystem& empty_directory, std::uint64_t new_id,
                                    std::int64_t revision_jump, Duration wall_time = {});
Result<StateSummary> SeedFromOwnLog(storage::FileSystem& directory, std::uint64_t new_id,
                                    Duration wall_time = {});
}  // namespace holdfast
