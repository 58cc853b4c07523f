#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "cli/commands/commands.h"
#include "core/api/etcd/maintenance.pb.h"

namespace holdfast::cli {
namespace {
constexpr std::size_t kChecksumBytes = 32;

// A file under a temporary name, whose bytes end in the SHA-256 of those before.
class SnapshotFile {
 public:
  explicit SnapshotFile(const std::string& path)
      : path_(path),
        temporary_path_(path + ".XXXXXX"),
        descriptor_(mkostemp(temporary_path_.data(), O_CLOEXEC)) {}
  ~SnapshotFile() {
    if (descriptor_ < 0) return;
    close(descriptor_);
    unlink(temporary_path_.c_str());
  }

  Status Open() {
    if (descriptor_ < 0) return Failure();
    HOLDFAST_CHECK(EVP_DigestInit(hash_.get(), EVP_sha256()) == 1);
    return {};
  }

  Status Append(std::string_view bytes) {
    size_ += static_cast<std::int64_t>(bytes.size());
    tail_ += bytes;
    const std::size_t hashed = tail_.size() - std::min(tail_.size(), kChecksumBytes);
    EVP_DigestUpdate(hash_.get(), tail_.data(), hashed);
    tail_.erase(0, hashed);
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      if (written < 0) return Failure();
      bytes.remove_prefix(static_cast<std::size_t>(written));
    }
    return {};
  }

  Result<std::int64_t> Commit() {
    std::array<unsigned char, kChecksumBytes> sum{};
    EVP_DigestFinal(hash_.get(), sum.data(), nullptr);
    if (tail_ != std::string(sum.begin(), sum.end())) {
      return Error(Code::kDataLoss, "the snapshot does not match its checksum");
    }
    if (fsync(descriptor_) != 0 || std::rename(temporary_path_.c_str(), path_.c_str()) != 0)
      return Failure();
    const auto parent = std::filesystem::path(path_).parent_path() / ".";
    const int folder = open(parent.c_str(), O_RDONLY | O_CLOEXEC);
    if (folder < 0) return size_;  // One may write to a folder that one cannot read.
    Result<std::int64_t> result = fsync(folder) == 0 ? Result<std::int64_t>(size_) : Failure();
    close(folder);
    return result;
  }

 private:
  [[nodiscard]] Error Failure() const {
    return {Code::kInternal, "cannot write " + Quoted(path_),
            std::system_category().message(errno)};
  }

  std::string path_;
  std::string temporary_path_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  int descriptor_;
  std::string tail_;
  std::int64_t size_ = 0;
};
}  // namespace

Result<std::int64_t> DownloadSnapshot(Session& session, const std::string& path) {
  SnapshotFile file(path);
  HOLDFAST_TRY(file.Open());
  const auto end = [&](const Status& status) { session.Finish(status); };
  const auto on_message = [&](std::string_view message) {
    etcdserverpb::SnapshotResponse part;
    Status status = ParseMessage(message, part);
    if (status.ok()) status = file.Append(part.blob());
    if (!status.ok()) end(status);
  };
  const bool limited = session.values.Given("command-timeout");
  const auto call = session.client.Start(
      Method::kSnapshot, "", limited ? session.options.timeout : 24h, {on_message, end});
  HOLDFAST_TRY(session.RunUntilFinished());
  return file.Commit();
}
}  // namespace holdfast::cli
