#include "core/runtime/backups.h"

#include <absl/time/time.h>

#include <algorithm>

#include "core/api/state_machine.h"
#include "core/runtime/wall_clock.h"

namespace holdfast {
namespace {
constexpr const char* kNameFormat = "holdfast-%E4Y%m%dT%H%M%SZ.backup";
constexpr std::size_t kChunkBytes = 128 << 10;
constexpr Duration kRetryUnfitAfter = 250ms;
constexpr Duration kRetryFailureAfter = 1min;
constexpr Duration kStuckAfter = 30s;

// Nothing for a file that is no scheduled backup.
std::optional<Duration> TimeOfBackup(const std::string& name) {
  absl::Time time;
  if (!absl::ParseTime(kNameFormat, name, &time, nullptr)) return std::nullopt;
  return Duration(absl::ToUnixMicros(time));
}
}  // namespace

Backups::Backups(Loop& loop, Member& member, const RuntimeOptions& options,
                 std::unique_ptr<storage::FileSystem> folder)
    : member_(member),
      interval_(options.backup_interval),
      keep_(std::max<std::size_t>(options.backup_keep, 1)),
      folder_(std::move(folder)),
      timer_(loop, [this] { Check(); }),
      stuck_timer_(
          loop,
          [this] { member_.ReportBackup({.problem = "the backup directory's disk is stuck"}); }),
      worker_(StartWorker(loop)) {
  timer_.Set(Now());
}

Result<std::vector<std::string>> Backups::ListOwn() {
  auto names = folder_->List();
  HOLDFAST_TRY(names);
  std::erase_if(*names, [&](const std::string& name) {
    if (!TimeOfBackup(name)) return true;
    const auto backup = storage::SnapshotReader::Open(*folder_, name);
    return !backup.ok() || backup->head().cluster != cluster_;
  });
  std::ranges::sort(*names);
  return names;
}

void Backups::Check() {
  // Copies of a state that has stood still would in time push out all the others.
  if (!member_.current()) return timer_.Set(Now() + kRetryUnfitAfter);
  cluster_ = member_.cluster();
  stuck_timer_.Set(Now() + kStuckAfter);
  worker_->Run(
      [this] {
        const auto names = ListOwn();
        status_ = names.ok() ? Status() : names.error();
        newest_ = {};
        if (!names.ok()) return;
        // One from the future was named by a wrong clock, and must not hold up the next.
        for (const std::string& name : *names) {
          if (const auto time = TimeOfBackup(name); time && *time <= WallClock()) newest_ = *time;
        }
      },
      [this] {
        stuck_timer_.Set(kNever);
        if (!status_.ok()) return End();
        const Duration wait = newest_ + interval_ - WallClock();
        if (wait <= 0s) return Begin();
        member_.ReportBackup({.saved_at = newest_});
        timer_.Set(Now() + wait);
      });
}

void Backups::Begin() {
  if (!member_.may_back_up()) return timer_.Set(Now() + kRetryUnfitAfter);
  reader_ = member_.Backup();
  name_ =
      absl::FormatTime(kNameFormat, absl::FromUnixMicros(WallClock().count()), absl::UTCTimeZone());
  writer_.emplace(*folder_, "backup", name_);
  WritePiece();
}

Status Backups::Prune() {
  HOLDFAST_ASSIGN(auto names, ListOwn());
  std::erase(names, name_);
  for (std::size_t i = 0; i + keep_ <= names.size(); ++i) HOLDFAST_TRY(folder_->Remove(names[i]));
  return {};
}

void Backups::WritePiece() {
  stuck_timer_.Set(Now() + kStuckAfter);
  if (std::string piece; status_.ok() && reader_->Next(kChunkBytes, piece)) {
    return worker_->Run([this, piece = std::move(piece)] { status_ = writer_->Append(piece); },
                        [this] { WritePiece(); });
  }
  reader_.reset();
  if (status_.ok() && !member_.current())
    status_ = Error(Code::kDataLoss, "this member stopped serving meanwhile");
  worker_->Run(
      [this] {
        // Another cluster's backup may have been saved in this very second.
        if (status_.ok() && folder_->Open(name_).ok())
          status_ = Error(Code::kAlreadyExists, name_ + " exists already");
        if (status_.ok()) status_ = writer_->Commit();
        if (status_.ok()) status_ = Prune();
        if (!status_.ok()) writer_->Abandon();
      },
      [this] { End(); });
}

void Backups::End() {
  stuck_timer_.Set(kNever);
  if (status_.ok()) {
    member_.ReportBackup({.saved_at = TimeOfBackup(name_).value_or(Duration()), .saved = name_});
    return Check();
  }
  const bool name_taken = status_.error().code == Code::kAlreadyExists;
  if (!name_taken) member_.ReportBackup({.problem = status_.error().message});
  timer_.Set(Now() + (name_taken ? 1s : std::min(interval_, kRetryFailureAfter)));
}
}  // namespace holdfast
