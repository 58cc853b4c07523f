#pragma once
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/storage/file_system.h"

namespace holdfast::sim {
// A directory that keeps no more than POSIX promises.
class FakeDisk : public storage::FileSystem {
 public:
  Result<std::vector<std::string>> List() override;
  Result<std::unique_ptr<storage::File>> Open(const std::string& name) override;
  Result<std::unique_ptr<storage::File>> Create(const std::string& name) override;
  Status Rename(const std::string& from, const std::string& to) override;
  Status Link(const std::string& from, const std::string& to) override;
  Status Remove(const std::string& name) override;
  Status SyncNames() override;

  // After that many more changes, every change fails, as if the process had died there.
  void DieAfter(std::optional<std::uint64_t> changes) { changes_left_ = changes; }
  // Of unsynced bytes, any sectors may be there or not. Of unsynced names, the first few are.
  void CutPower(Random& random);
  void Wipe() { *this = FakeDisk(); }
  // An independent copy, as a snapshot of the machine would hold it.
  [[nodiscard]] FakeDisk Copy() const;
  // Replaces a file's bytes behind the program's back.
  void Overwrite(const std::string& name, const std::string& bytes);

  [[nodiscard]] std::string Contents(const std::string& name) const {
    return names_.at(name)->bytes;
  }
  // Flips one bit, and leaves unsynced bytes unsynced.
  void FlipBit(const std::string& name, std::size_t offset);
  // Where the last write to the file began, of those that have been synced.
  [[nodiscard]] std::size_t LastSyncedWrite(const std::string& name) const {
    return names_.at(name)->last_synced_write;
  }
  [[nodiscard]] std::size_t used_bytes() const;

  bool full = false;  // Writes store half of their bytes, and fail.
  // As in Linux, what a failed sync was to store can still be read, and no later sync stores it.
  bool syncs_fail = false;
  std::uint64_t written_bytes = 0;

 private:
  struct Inode {
    std::string bytes;
    std::string synced;
    std::size_t dirty_from = 0;
    std::size_t last_write = 0;
    std::size_t last_synced_write = 0;
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;
  class OpenFile;

  Status Change();

  Names names_;
  std::vector<Names> possible_names_{{}};  // As synced, and after each change since.
  std::optional<std::uint64_t> changes_left_;
};
}  // namespace holdfast::sim
