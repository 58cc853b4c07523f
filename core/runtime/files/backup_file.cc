#include "core/runtime/files/backup_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "core/base/logger.h"
#include "core/runtime/directory.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
constexpr unsigned kUnpackStepBytes = 1 << 20;

Error CannotUse(std::string_view action, const std::string& what) {
  return {Code::kInternal,
          fmt::format("cannot {} {}: {}", action, what, std::generic_category().message(errno))};
}

bool IsGzip(int descriptor) {
  std::string start(2, '\0');
  return ::pread(descriptor, start.data(), start.size(), 0) == 2 && start == "\x1f\x8b";
}

// Takes over the descriptor. zlib passes on as it is whatever is not compressed.
Result<std::unique_ptr<storage::File>> Unpack(int descriptor, const std::string& name) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> packed(gzdopen(descriptor, "rb"), gzclose);
  HOLDFAST_CHECK(packed != nullptr);
  HOLDFAST_ASSIGN(auto unpacked, CreateTemporaryFile());
  std::string bytes(kUnpackStepBytes, '\0');
  std::uint64_t size = 0;
  int problem = Z_OK;
  // Newer versions of zlib forget at the next read that the stream was cut short.
  for (int got = 1; got > 0 && problem == Z_OK;) {
    got = gzread(packed.get(), bytes.data(), kUnpackStepBytes);
    gzerror(packed.get(), &problem);
    const std::string_view piece(bytes.data(), static_cast<std::size_t>(std::max(got, 0)));
    HOLDFAST_TRY(unpacked->Write(size, piece));
    size += piece.size();
  }
  if (problem == Z_OK) return unpacked;
  if (problem == Z_ERRNO) return CannotUse("read", name);
  return storage::Damage(name, problem == Z_BUF_ERROR
                                   ? "its gzip stream is cut short"
                                   : "its gzip stream is malformed or fails its checksum");
}
}  // namespace

Result<std::unique_ptr<storage::File>> OpenBackup(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotUse("open", Quoted(path));
  struct stat status {};
  const bool seekable = ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  if (S_ISDIR(status.st_mode)) {
    ::close(descriptor);
    return Invalid(Quoted(path) +
                   " is a directory; of etcd's data directory, give the file member/snap/db");
  }
  if (!seekable || IsGzip(descriptor)) return Unpack(descriptor, Quoted(path));
  return AdoptFile(descriptor, Quoted(path));
}

Result<std::unique_ptr<storage::File>> CreateTemporaryFile() {
  // /tmp is often in memory, and a backup can be large.
  const char* const chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  const std::string name = "a temporary file in " + Quoted(folder) + " (TMPDIR chooses the place)";
  std::string path = folder + "/holdfast-XXXXXX";
  const int descriptor = ::mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return CannotUse("make", name);
  ::unlink(path.c_str());
  return AdoptFile(descriptor, name);
}
}  // namespace holdfast
