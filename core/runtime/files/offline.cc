#include "core/runtime/files/offline.h"

#include <filesystem>
#include <functional>

#include "core/auth/secrets.h"
#include "core/base/logger.h"
#include "core/runtime/files/backup_file.h"
#include "core/runtime/files/data_directory.h"
#include "core/runtime/initial_cluster.h"
#include "core/runtime/secure_random.h"
#include "core/runtime/wall_clock.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
using Work = std::function<Result<StateSummary>(storage::FileSystem&)>;

Result<StateSummary> In(const std::string& path, const Work& work) {
  auto directory = OpenDataDirectory(path, "", DirectoryUse::kOwnExisting);
  Result<StateSummary> result = directory.ok() ? work(**directory) : directory.error();
  if (result.ok()) return result;
  return Error(result.error().code, "in " + Quoted(path), result.error().ToString());
}

Result<StateSummary> Restore(const RestoreRequest& request) {
  std::unique_ptr<storage::FileSystem> directory;
  const auto open = [&]() -> Status {
    HOLDFAST_ASSIGN(directory, OpenDirectory(request.data_dir, DirectoryUse::kOwn));
    return CheckEmpty(*directory);
  };
  // A used directory is refused at once, and a new one is made only for a sound file.
  if (std::error_code ignored; std::filesystem::exists(request.data_dir, ignored))
    HOLDFAST_TRY(open());
  HOLDFAST_ASSIGN(auto file, OpenBackup(request.file));
  const RestoreOptions options{SecureRandomId(), SecureRandomBytes(kSigningKeyBytes), WallClock(),
                               request.revision_jump, request.skip_hash_check};
  return SeedFromBackup(
      {std::move(file), "the file"}, options, [&]() -> Result<storage::FileSystem*> {
        if (directory == nullptr) HOLDFAST_TRY(open());
        std::string founders;
        for (const std::string& entry : request.initial_cluster) founders += entry + "\n";
        if (!founders.empty())
          HOLDFAST_TRY(storage::WriteWhole(*directory, kRestoredClusterName, founders));
        return directory.get();
      });
}
}  // namespace

Result<StateSummary> InspectBackup(const std::string& file) {
  HOLDFAST_ASSIGN(auto opened, OpenBackup(file));
  return ExamineBackup({std::move(opened), Quoted(file)});
}

Result<StateSummary> RestoreBackup(const RestoreRequest& request) {
  Result<StateSummary> result = Restore(request);
  if (result.ok()) return result;
  return Error(result.error().code,
               "cannot restore " + Quoted(request.file) + " to " + Quoted(request.data_dir),
               result.error().ToString());
}

Result<StateSummary> InspectDirectory(const std::string& data_dir) {
  return In(data_dir, ExamineDirectory);
}

Result<StateSummary> RecoverDirectory(const std::string& data_dir) {
  return In(data_dir, [](storage::FileSystem& directory) {
    return SeedFromOwnLog(directory, SecureRandomId(), WallClock());
  });
}
}  // namespace holdfast
