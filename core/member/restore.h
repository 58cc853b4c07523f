#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/log_state.h"
#include "core/base/result.h"

// Turns a backup, or a survivor's data directory, into the seed of a new cluster.
namespace holdfast {
namespace storage {
class FileSystem;
}  // namespace storage

// Revisions that the old cluster may have handed out since must not be handed out again.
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

// `new_id` is random. Both return what the seed holds.
Result<StateSummary> SeedFromBackup(storage::FileSystem& folder, const std::string& name,
                                    storage::FileSystem& empty_directory, std::uint64_t new_id,
                                    std::int64_t revision_jump);
Result<StateSummary> SeedFromOwnLog(storage::FileSystem& directory, std::uint64_t new_id);
}  // namespace holdfast
