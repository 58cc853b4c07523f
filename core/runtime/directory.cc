#include "core/runtime/directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <filesystem>
#include <system_error>

namespace holdfast {
namespace {
// Connections may have taken every descriptor, which passes as a full disk does.
Error Failure(std::string_view action, std::string_view name, int number = errno) {
  const bool passing = number == ENOSPC || number == EDQUOT || number == EFBIG ||
                       number == EMFILE || number == ENFILE;
  return {passing ? Code::kResourceExhausted : Code::kInternal,
          fmt::format("cannot {} {}: {}", action, name, std::generic_category().message(number))};
}

// On NFS and FUSE a signal can interrupt these calls too, before they have done anything.
template <typename SystemCall>
int Uninterrupted(SystemCall call) {
  int result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// A failed sync may have dropped the data, whatever the cause, so it never counts as a full disk.
Status Synced(int (*sync)(int), int descriptor, std::string_view name) {
  if (Uninterrupted([&] { return sync(descriptor); }) == 0) return {};
  return Error(Code::kInternal, Failure("sync", name).message);
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// What is left of the pieces once `size` bytes of them are written.
std::span<iovec> After(std::span<iovec> pieces, std::size_t size) {
  for (; !pieces.empty() && size >= pieces.front().iov_len; pieces = pieces.subspan(1)) {
    size -= pieces.front().iov_len;
  }
  if (size == 0) return pieces;
  pieces.front() = {static_cast<char*>(pieces.front().iov_base) + size,
                    pieces.front().iov_len - size};
  return pieces;
}

class RealFile : public storage::File {
 public:
  RealFile(Descriptor descriptor, std::string name, bool cached = false)
      : descriptor_(std::move(descriptor)), name_(std::move(name)), cached_(cached) {}

  Result<std::string> Read(std::uint64_t offset, std::size_t size) override {
    std::string bytes(size, '\0');
    std::size_t done = 0;
    while (done < size) {
      const ssize_t got =
          ::pread(descriptor_.get(), &bytes[done], size - done, static_cast<off_t>(offset + done));
      if (got == 0) break;
      if (got < 0 && errno == EIO) return Error(Code::kDataLoss, Failure("read", name_).message);
      if (got < 0 && errno != EINTR) return Failure("read", name_);
      if (got > 0) done += static_cast<std::size_t>(got);
    }
    bytes.resize(done);
    if (cached_) return bytes;
    // What is read is kept in memory or only checked, and the next check should reach the disk.
    Uncache(offset, size);
    return bytes;
  }

  Status WritePieces(std::uint64_t offset, std::span<const std::string_view> pieces) override {
    std::vector<iovec> all;
    all.reserve(pieces.size());
    for (const std::string_view piece : pieces) {
      if (!piece.empty()) all.push_back({const_cast<char*>(piece.data()), piece.size()});
    }
    for (std::span<iovec> left(all); !left.empty();) {
      const auto count = static_cast<int>(std::min<std::size_t>(left.size(), IOV_MAX));
      const ssize_t put =
          ::pwritev(descriptor_.get(), left.data(), count, static_cast<off_t>(offset));
      if (put < 0 && errno == EINTR) continue;
      if (put <= 0) return Failure("write", name_, put == 0 ? ENOSPC : errno);
      offset += static_cast<std::uint64_t>(put);
      left = After(left, static_cast<std::size_t>(put));
    }
    return {};
  }

  void Uncache(std::uint64_t offset, std::size_t size) override {
    ::posix_fadvise(descriptor_.get(), static_cast<off_t>(offset), static_cast<off_t>(size),
                    POSIX_FADV_DONTNEED);
  }

  Status Truncate(std::uint64_t size) override {
    if (Uninterrupted([&] { return ::ftruncate(descriptor_.get(), static_cast<off_t>(size)); }) !=
        0)
      return Failure("truncate", name_);
    return {};
  }

  Status Sync() override { return Synced(::fdatasync, descriptor_.get(), name_); }

  Result<std::uint64_t> Size() override {
    struct stat status {};
    if (::fstat(descriptor_.get(), &status) != 0) return Failure("examine", name_);
    return static_cast<std::uint64_t>(status.st_size);
  }

 private:
  Descriptor descriptor_;
  std::string name_;
  bool cached_;
};

// Freeing a large file at once holds up every sync on its file system, for 100 ms or more.
void FreeInSteps(int directory, int unlinked) {
  constexpr off_t kStepBytes = 2 << 20;
  struct stat status {};
  if (::fstat(unlinked, &status) != 0 || status.st_size <= 2 * kStepBytes) return;
  // It must stay whole if it has another name, or is open elsewhere, which a lease tells.
  if (status.st_nlink != 0 || ::fcntl(unlinked, F_SETLEASE, F_WRLCK) != 0) return;
  ::fcntl(unlinked, F_SETLEASE, F_UNLCK);
  // Or a crash could bring it back, cut short. A failure is told once to each descriptor.
  const Descriptor names(::openat(directory, ".", O_RDONLY | O_CLOEXEC));
  if (::fsync(names.get()) != 0) return;
  for (off_t size = status.st_size - kStepBytes; size > 0; size -= kStepBytes) {
    if (::ftruncate(unlinked, size) != 0 || ::fsync(unlinked) != 0) return;
  }
}

class RealDirectory : public storage::FileSystem {
 public:
  RealDirectory(Descriptor descriptor, std::filesystem::path path, int mode)
      : descriptor_(std::move(descriptor)), path_(std::move(path)), mode_(mode) {}

  Result<std::vector<std::string>> List() override {
    std::vector<std::string> names;
    std::error_code problem;
    for (std::filesystem::directory_iterator it(path_, problem), end; !problem && it != end;
         it.increment(problem)) {
      names.push_back(it->path().filename());
    }
    if (problem) return Failure("list", "the directory", problem.value());
    return names;
  }

  Result<std::unique_ptr<storage::File>> Open(const std::string& name) override {
    return OpenWith(name, 0);
  }
  Result<std::unique_ptr<storage::File>> Create(const std::string& name) override {
    return OpenWith(name, O_CREAT | O_TRUNC);
  }
  Status Rename(const std::string& from, const std::string& to) override {
    if (::renameat(descriptor_.get(), from.c_str(), descriptor_.get(), to.c_str()) == 0) return {};
    return Failure("rename", from);
  }
  Status Link(const std::string& from, const std::string& to) override {
    if (::linkat(descriptor_.get(), from.c_str(), descriptor_.get(), to.c_str(), 0) == 0) return {};
    return Failure("link", from);
  }
  Status Remove(const std::string& name) override {
    const Descriptor file(
        ::openat(descriptor_.get(), name.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    if (::unlinkat(descriptor_.get(), name.c_str(), 0) != 0) return Failure("remove", name);
    FreeInSteps(descriptor_.get(), file.get());
    return {};
  }
  Status SyncNames() override { return Synced(::fsync, descriptor_.get(), "the directory"); }

 private:
  Result<std::unique_ptr<storage::File>> OpenWith(const std::string& name, int flags) {
    Descriptor file(Uninterrupted([&] {
      return ::openat(descriptor_.get(), name.c_str(), mode_ | O_CLOEXEC | flags, 0600);
    }));
    if (file.get() < 0) return Failure("open", name);
    return std::unique_ptr<storage::File>(std::make_unique<RealFile>(std::move(file), name));
  }

  Descriptor descriptor_;
  std::filesystem::path path_;
  int mode_;
};

Descriptor OpenFolder(const std::filesystem::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// A new folder outlives a crash only once its parent has been synced.
Status SyncParent(const std::filesystem::path& path) {
  const std::filesystem::path above = path / "..";
  const Descriptor parent = OpenFolder(above);
  return parent.get() < 0 ? Status() : Synced(::fsync, parent.get(), above.native());
}

Status MakeFolder(const std::filesystem::path& path) {
  if (::access(path.c_str(), F_OK) == 0 || path == path.root_path()) return {};
  HOLDFAST_TRY(MakeFolder(path.parent_path()));
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return Failure("make", path.native());
  return SyncParent(path);
}
}  // namespace

Result<std::unique_ptr<storage::FileSystem>> OpenDirectory(const std::string& path,
                                                           DirectoryUse use) {
  std::error_code problem;
  const std::filesystem::path whole = std::filesystem::absolute(path, problem);
  if (problem) return Failure("find", "it", problem.value());
  if (use == DirectoryUse::kOwn) HOLDFAST_TRY(MakeFolder(whole));
  Descriptor descriptor = OpenFolder(whole);
  if (descriptor.get() < 0) return Failure("open", "it");
  if (use != DirectoryUse::kRead && ::flock(descriptor.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return Failure("lock", "it");
    return Error(Code::kFailedPrecondition, "it is locked: another process is using it");
  }
  // Whoever made it a moment ago may not have. Above a mount point there may be nothing to sync.
  if (use == DirectoryUse::kOwn) static_cast<void>(SyncParent(whole));
  return std::unique_ptr<storage::FileSystem>(std::make_unique<RealDirectory>(
      std::move(descriptor), whole, use == DirectoryUse::kRead ? O_RDONLY : O_RDWR));
}

std::unique_ptr<storage::File> AdoptFile(int descriptor, std::string name) {
  return std::make_unique<RealFile>(Descriptor(descriptor), std::move(name), /*cached=*/true);
}
}  // namespace holdfast
