#include "core/runtime/offline.h"

#include <filesystem>
#include <functional>

#include "core/base/logger.h"
#include "core/runtime/directory.h"
#include "core/runtime/secure_random.h"
#include "core/runtime/wall_clock.h"

namespace holdfast {
namespace {
std::string FolderOf(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

using Work = std::function<Result<StateSummary>(storage::FileSystem&)>;

Result<StateSummary> In(const std::string& path, DirectoryUse use, const Work& work) {
  auto directory = OpenDirectory(path, use);
  Result<StateSummary> result = directory.ok() ? work(**directory) : directory.error();
  if (result.ok()) return result;
  return Error(result.error().code, "in " + Quoted(path), result.error().ToString());
}
}  // namespace

Result<StateSummary> InspectBackup(const std::string& file) {
  const std::filesystem::path path(file);
  return In(FolderOf(path), DirectoryUse::kRead,
            [&](storage::FileSystem& folder) { return ExamineBackup(folder, path.filename()); });
}

Result<StateSummary> RestoreBackup(const std::string& file, const std::string& data_dir,
                                   std::int64_t revision_jump) {
  auto directory = OpenDirectory(data_dir, DirectoryUse::kOwn);
  if (!directory.ok())
    return Error(directory.error().code, "in " + Quoted(data_dir), directory.error().message);
  auto folder = OpenDirectory(FolderOf(file), DirectoryUse::kRead);
  const Result<StateSummary> result =
      folder.ok() ? SeedFromBackup(**folder, std::filesystem::path(file).filename(), **directory,
                                   SecureRandomId(), revision_jump, WallClock())
                  : folder.error();
  if (result.ok()) return *result;
  return Error(result.error().code, "cannot restore " + Quoted(file) + " to " + Quoted(data_dir),
               result.error().ToString());
}

Result<StateSummary> InspectDirectory(const std::string& data_dir) {
  return In(data_dir, DirectoryUse::kOwnExisting, ExamineDirectory);
}

Result<StateSummary> RecoverDirectory(const std::string& data_dir) {
  return In(data_dir, DirectoryUse::kOwnExisting, [](storage::FileSystem& directory) {
    return SeedFromOwnLog(directory, SecureRandomId(), WallClock());
  });
}
}  // namespace holdfast
