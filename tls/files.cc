#include "tls/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "core/base/logger.h"
#include "tls/pem.h"

namespace holdfast::tls {
namespace {
constexpr std::size_t kMaxFileBytes = std::size_t{16} << 20;
using File = Owned<std::FILE, std::fclose>;

Error SystemError(const std::string& path, std::string_view action) {
  return Invalid(fmt::format("{} cannot be {}: {}", Quoted(path), action,
                             std::system_category().message(errno)));
}

// Until its folder is synced, a crash can undo a rename, and with it a revocation.
Status SyncName(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return {};  // One may be allowed to write in a folder and not to read it.
  Status status = fsync(descriptor) == 0 ? Status() : SystemError(path, "written");
  close(descriptor);
  return status;
}
}  // namespace

Result<std::string> ReadFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return SystemError(path, "read");
  std::string text;
  std::array<char, 8192> block{};
  while (std::feof(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return SystemError(path, "read");
    if (text.size() > kMaxFileBytes) return Invalid(Quoted(path) + " is larger than 16 MiB");
  }
  return text;
}

Status WriteFile(const std::string& path, std::string_view text, mode_t mode) {
  std::string draft = path + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return SystemError(path, "written");
  const File file(fdopen(descriptor, "wb"));
  if (file && fchmod(descriptor, mode) == 0 &&
      std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fflush(file.get()) == 0 && fsync(descriptor) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return SyncName(path);
  }
  Error error = SystemError(path, "written");
  unlink(draft.c_str());
  return error;
}

Status MakeFolder(const std::string& path) {
  namespace fs = std::filesystem;
  const fs::path folder(path);
  std::error_code problem;
  // The data directory may be among the parents, and is to be as private.
  if (folder.has_parent_path() && folder.has_relative_path() && !fs::exists(folder, problem))
    HOLDFAST_TRY(MakeFolder(folder.parent_path()));
  if (fs::create_directories(folder, problem))
    fs::permissions(folder, fs::perms::owner_all, problem);
  if (!problem) return {};
  return Invalid(fmt::format("cannot make {}: {}", Quoted(path), problem.message()));
}
}  // namespace holdfast::tls
