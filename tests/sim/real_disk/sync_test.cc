// The fake disk stands for a directory whose syncs reach the kernel. This checks that the real
// one's do. The linker sends the program's fsync and fdatasync calls through the two functions
// here.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <string>

#include "core/runtime/directory.h"

namespace {
namespace fs = std::filesystem;

std::set<fs::path> synced;

void NoteSync(int descriptor) {
  synced.insert(fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor)));
}
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {
int __real_fsync(int descriptor);
int __real_fdatasync(int descriptor);

int __wrap_fsync(int descriptor) {
  NoteSync(descriptor);
  return __real_fsync(descriptor);
}

int __wrap_fdatasync(int descriptor) {
  NoteSync(descriptor);
  return __real_fdatasync(descriptor);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace holdfast {
TEST(RealDisk, EachSyncReachesTheKernelForTheRightFile) {
  const fs::path parent = fs::canonical(testing::TempDir());
  const fs::path path = parent / ("holdfast-sync-" + std::to_string(::getpid()));
  const auto directory = OpenDirectory(path, DirectoryUse::kOwn).value();
  EXPECT_TRUE(synced.contains(parent)) << "VIOLATION: a new directory's name is not synced";

  const auto file = directory->Create("file").value();
  EXPECT_TRUE(file->Write(0, "bytes").ok());
  synced.clear();
  EXPECT_TRUE(file->Sync().ok());
  EXPECT_TRUE(synced.contains(path / "file")) << "VIOLATION: the file is not synced";

  synced.clear();
  EXPECT_TRUE(directory->SyncNames().ok());
  EXPECT_TRUE(synced.contains(path)) << "VIOLATION: the directory is not synced";
  fs::remove_all(path);
}
}  // namespace holdfast
