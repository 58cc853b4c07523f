#include "core/runtime/backups.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "core/api/state_machine.h"
#include "core/runtime/directory.h"

namespace holdfast {
namespace {
constexpr std::string_view kPrefix = "holdfast-";
constexpr std::string_view kSuffix = ".backup";
constexpr std::size_t kChunkBytes = 256 << 10;

std::string NameForNow() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&now, &parts));
  return std::string(kPrefix) + text.data() + std::string(kSuffix);
}
}  // namespace

Result<std::unique_ptr<Backups>> Backups::Start(Loop& loop, Logger& log, Member& member,
                                                const RuntimeOptions& options) {
  auto folder = OpenDirectory(options.backup_dir, DirectoryUse::kOwn);
  if (!folder.ok()) {
    return Error(folder.error().code, "the backup directory " + Quoted(options.backup_dir) +
                                          " cannot be used: " + folder.error().message);
  }
  return std::unique_ptr<Backups>(new Backups(loop, log, member, options, std::move(*folder)));
}

Backups::Backups(Loop& loop, Logger& log, Member& member, const RuntimeOptions& options,
                 std::unique_ptr<storage::FileSystem> folder)
    : log_(log),
      member_(member),
      interval_(options.backup_interval),
      keep_(std::max<std::size_t>(options.backup_keep, 1)),
      folder_(std::move(folder)),
      timer_(loop, [this] { Begin(); }),
      worker_(StartWorker(loop)) {
  timer_.Set(Now() + interval_);
}

void Backups::Begin() {
  // Copies of a state that has stood still would in time push out all the others.
  if (!member_.current()) return timer_.Set(Now() + std::min<Duration>(interval_, 10s));
  reader_ = member_.Backup();
  name_ = NameForNow();
  writer_.emplace(*folder_, "backup", name_);
  status_ = {};
  Step();
}

Status Backups::Prune() {
  auto names = folder_->List();
  HOLDFAST_TRY(names);
  std::erase_if(*names, [&](const std::string& name) {
    return !name.starts_with(kPrefix) || !name.ends_with(kSuffix) || name == name_;
  });
  std::ranges::sort(*names);
  for (std::size_t i = 0; i + keep_ <= names->size(); ++i)
    HOLDFAST_TRY(folder_->Remove((*names)[i]));
  return {};
}

void Backups::Step() {
  if (std::string piece; status_.ok() && reader_->Next(kChunkBytes, piece)) {
    return worker_->Run([this, piece = std::move(piece)] { status_ = writer_->Append(piece); },
                        [this] { Step(); });
  }
  reader_.reset();
  if (status_.ok() && !member_.current())
    status_ = Error(Code::kDataLoss, "this member became unfit meanwhile");
  worker_->Run(
      [this] {
        if (status_.ok()) status_ = writer_->Commit();
        if (status_.ok()) status_ = Prune();
        if (!status_.ok()) writer_->Abandon();
      },
      [this] {
        status_.ok() ? log_.Info("saved the backup " + name_)
                     : log_.Fault("a backup failed: " + status_.error().message);
        timer_.Set(Now() + interval_);
      });
}
}  // namespace holdfast
