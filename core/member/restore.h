#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/instant.h"
#include "core/base/log_state.h"
#include "core/base/result.h"

// Turns a backup, or a survivor's data directory, into a *seed*: a file with the state that a new
// cluster is founded with.
namespace holdfast {
namespace storage {
class FileSystem;
}  // namespace storage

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
};

Result<StateSummary> ExamineBackup(storage::FileSystem& folder, const std::string& name);
Result<StateSummary> ExamineDirectory(storage::FileSystem& directory);

// `new_id` is random, and `wall_time` is since 1970. Both return what the seed holds.
Result<StateSummary> SeedFromBackup(storage::FileSystem& folder, const std::string& name,
                                    storage::FileSystem& empty_directory, std::uint64_t new_id,
                                    std::int64_t revision_jump, Duration wall_time = {});
Result<StateSummary> SeedFromOwnLog(storage::FileSystem& directory, std::uint64_t new_id,
                                    Duration wall_time = {});
}  // namespace holdfast
