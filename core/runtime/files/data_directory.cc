#include "core/runtime/files/data_directory.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "core/base/bytes.h"
#include "core/base/logger.h"
#include "core/runtime/secure_random.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
namespace fs = std::filesystem;
using Files = std::unique_ptr<storage::FileSystem>;

// The data directory's file says where the log is. The log's directory has the same id.
constexpr const char* kLocationName = "wal-dir";
constexpr const char* kOwnerName = "wal-owner";
constexpr std::string_view kLocationMagic = "HOLDFSTW";

struct WalLocation {
  std::uint64_t id = 0;
  std::string path;
};

bool IsLogFile(std::string_view name) {
  if (name.starts_with(storage::kAsidePrefix)) name.remove_prefix(storage::kAsidePrefix.size());
  return name.starts_with(storage::kLogPrefix);
}

Result<std::vector<std::string>> ListLogFiles(storage::FileSystem& files) {
  HOLDFAST_ASSIGN(auto names, files.List());
  std::erase_if(names, [](const std::string& name) { return !IsLogFile(name); });
  return names;
}

// No rename or link turns a log's name into another kind of name, so none crosses the two.
class SplitDirectory final : public storage::FileSystem {
 public:
  SplitDirectory(Files data, Files wal) : data_(std::move(data)), wal_(std::move(wal)) {}

  Result<std::vector<std::string>> List() override {
    HOLDFAST_ASSIGN(auto names, data_->List());
    HOLDFAST_ASSIGN(const auto logs, ListLogFiles(*wal_));
    names.insert(names.end(), logs.begin(), logs.end());
    return names;
  }
  Result<std::unique_ptr<storage::File>> Open(const std::string& name) override {
    return HomeOf(name).Open(name);
  }
  Result<std::unique_ptr<storage::File>> Create(const std::string& name) override {
    return HomeOf(name).Create(name);
  }
  Status Rename(const std::string& from, const std::string& to) override {
    HOLDFAST_CHECK(IsLogFile(from) == IsLogFile(to));
    return HomeOf(from).Rename(from, to);
  }
  Status Link(const std::string& from, const std::string& to) override {
    HOLDFAST_CHECK(IsLogFile(from) == IsLogFile(to));
    return HomeOf(from).Link(from, to);
  }
  Status Remove(const std::string& name) override { return HomeOf(name).Remove(name); }
  Status SyncNames() override {
    HOLDFAST_TRY(data_->SyncNames());
    return wal_->SyncNames();
  }

 private:
  storage::FileSystem& HomeOf(std::string_view name) { return IsLogFile(name) ? *wal_ : *data_; }

  Files data_;
  Files wal_;
};

Result<std::optional<WalLocation>> ReadLocation(storage::FileSystem& files, const char* name) {
  HOLDFAST_ASSIGN(const auto names, files.List());
  if (std::ranges::find(names, name) == names.end()) return std::optional<WalLocation>();
  HOLDFAST_ASSIGN(const std::string bytes, storage::ReadWhole(files, name));
  HOLDFAST_ASSIGN(const auto preamble, storage::DecodePreamble(kLocationMagic, bytes, name));
  ByteReader reader(preamble.body);
  return std::optional(WalLocation{reader.Fixed<std::uint64_t>(), std::string(reader.Sized())});
}

Status WriteLocation(storage::FileSystem& files, const char* name, const WalLocation& location) {
  std::string body;
  AppendFixed(body, location.id);
  AppendSized(body, location.path);
  return storage::WriteWhole(files, name, storage::EncodePreamble(kLocationMagic, body));
}

// Absolute, and without a last slash.
fs::path Normalised(const fs::path& path) {
  std::error_code ignored;
  return (fs::absolute(path, ignored) / "").lexically_normal().parent_path();
}

Result<Files> ClaimWalDirectory(storage::FileSystem& data, const std::string& path) {
  HOLDFAST_ASSIGN(Files wal, OpenDirectory(path, DirectoryUse::kOwn));
  HOLDFAST_ASSIGN(const auto logs, ListLogFiles(*wal));
  if (!logs.empty()) {
    return Error(Code::kFailedPrecondition,
                 "it holds the log of another data directory. If that one was emptied on purpose, "
                 "empty this one too");
  }
  const WalLocation location{SecureRandomId(), path};
  HOLDFAST_TRY(WriteLocation(*wal, kOwnerName, {location.id, ""}));
  HOLDFAST_TRY(WriteLocation(data, kLocationName, location));
  return wal;
}

Result<Files> ReopenWalDirectory(storage::FileSystem& data, const WalLocation& last,
                                 const std::string& path) {
  const Error absent(
      Code::kFailedPrecondition,
      fmt::format("it does not hold this member's log, which was last in {}. Mount that disk, or "
                  "move all of its files here. If they are lost, empty the data directory too",
                  Quoted(last.path)));
  if (std::error_code problem; !fs::exists(path, problem) && !problem) return absent;
  HOLDFAST_ASSIGN(Files wal, OpenDirectory(path, DirectoryUse::kOwnExisting));
  HOLDFAST_ASSIGN(const auto owner, ReadLocation(*wal, kOwnerName));
  if (!owner || owner->id != last.id) return absent;
  if (path != last.path) HOLDFAST_TRY(WriteLocation(data, kLocationName, {last.id, path}));
  return wal;
}

// Nothing writes to the log before this has finished, so after a crash it can simply run again.
Status MoveLog(storage::FileSystem& from, storage::FileSystem& to) {
  HOLDFAST_ASSIGN(const auto names, ListLogFiles(from));
  for (const std::string& name : names) {
    if (!name.ends_with(storage::kPartialSuffix)) {
      HOLDFAST_ASSIGN(const std::string bytes, storage::ReadWhole(from, name));
      HOLDFAST_TRY(storage::WriteWhole(to, name, bytes));
    }
    HOLDFAST_TRY(from.Remove(name));
  }
  return from.SyncNames();
}

bool HoldsEtcdLog(const fs::path& folder) {
  std::error_code problem;
  for (fs::directory_iterator it(folder, problem), end; !problem && it != end;
       it.increment(problem)) {
    if (it->path().extension() == ".wal") return true;
  }
  return false;
}
}  // namespace

Status CheckHoldsNoEtcdData(const std::string& data_dir, const std::string& wal_dir) {
  const fs::path data = Normalised(data_dir);
  const fs::path member = data / "member";
  const auto exists = [](const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
  };
  // Some units name etcd's own place for the log, and then that folder is ours.
  const bool member_is_ours = !wal_dir.empty() && Normalised(wal_dir).parent_path() == member;
  const auto refusal = [](const std::string& folder, const fs::path& database) {
    return Error(
        Code::kFailedPrecondition,
        fmt::format("{} holds etcd's data, which Holdfast leaves untouched and does not run on. To "
                    "carry it over, use `holdfast import`, or give an etcd snapshot or {} to "
                    "`holdfast snapshot restore`. Then start with directories that hold no file "
                    "of etcd's",
                    Quoted(folder), Quoted(database.native())));
  };
  if (exists(data / "snap" / "db")) return refusal(data_dir, data / "snap" / "db");
  const fs::path database = member / "snap" / "db";
  if (exists(member_is_ours ? member / "snap" : member) || HoldsEtcdLog(data)) {
    return refusal(data_dir, database);
  }
  if (!wal_dir.empty() && HoldsEtcdLog(wal_dir)) return refusal(wal_dir, database);
  return {};
}

Result<Files> OpenDataDirectory(const std::string& data_dir, const std::string& wal_dir,
                                DirectoryUse use) {
  HOLDFAST_ASSIGN(Files data, OpenDirectory(data_dir, use));
  HOLDFAST_ASSIGN(const auto last, ReadLocation(*data, kLocationName));
  std::error_code ignored;
  const bool apart = !wal_dir.empty() && !fs::equivalent(data_dir, wal_dir, ignored);
  if (!apart && !last) return data;
  const std::string path = apart ? Normalised(wal_dir).native() : last->path;
  Result<Files> wal =
      last ? ReopenWalDirectory(*data, *last, path) : ClaimWalDirectory(*data, path);
  if (!wal.ok()) {
    return Error(wal.error().code, "its --wal-dir " + Quoted(path), wal.error().ToString());
  }
  HOLDFAST_TRY(MoveLog(*data, **wal));
  return Files(std::make_unique<SplitDirectory>(std::move(data), std::move(wal).value()));
}
}  // namespace holdfast
