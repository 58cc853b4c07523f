#include "core/integrity/file_check.h"

#include "core/storage/files.h"
#include "core/storage/snapshot_file.h"
#include "core/storage/wal.h"

namespace holdfast {
// A file that cannot be opened has been replaced meanwhile, and no longer matters.
class FileCheck::Round {
 public:
  Round(storage::FileSystem& files, storage::MemberIdentity identity)
      : files_(files), identity_(std::move(identity)) {}

  void Step() {
    if (!listed_) return List();
    const Status status = Read();
    if (status.ok() || status.error().code != Code::kDataLoss) return;
    damage = status.error().message;
    over = true;
  }

  bool over = false;
  std::optional<std::string> damage;

 private:
  // No snapshot replaces this file, and without it the next start would give up all the others.
  void MendIdentity() {
    const auto stored = storage::ReadIdentity(files_);
    if (stored.ok() || stored.error().code != Code::kDataLoss) return;
    // If the write fails, the next round finds the damage again.
    static_cast<void>(storage::WriteIdentity(files_, identity_));
    damage = stored.error().message;
    over = true;
  }

  void List() {
    listed_ = true;
    MendIdentity();
    auto segments = storage::ListNumbered(files_, storage::kLogPrefix);
    auto snapshots = storage::ListNumbered(files_, storage::kSnapshotPrefix);
    if (segments.ok()) segments_ = std::move(*segments);
    if (snapshots.ok() && !snapshots->empty())
      snapshot_name_ = storage::SnapshotName(LogIndex(snapshots->back()));
  }

  Status Read() {
    if (!snapshot_name_.empty()) {
      auto reader = storage::SnapshotReader::Open(files_, std::exchange(snapshot_name_, {}));
      HOLDFAST_TRY(reader);
      snapshot_ = std::move(*reader);
    }
    constexpr int kChunksPerStep = 4;
    for (int i = 0; i < kChunksPerStep && snapshot_; ++i) {
      const Result<std::string> chunk = snapshot_->Next();
      if (!chunk.ok() || chunk->empty()) snapshot_.reset();
      HOLDFAST_TRY(chunk);
    }
    if (snapshot_) return {};
    over = next_segment_ == segments_.size();
    if (over) return {};
    const std::uint64_t number = segments_[next_segment_++];
    return storage::Wal::Check(files_, identity_.directory, number, number == segments_.back());
  }

  storage::FileSystem& files_;
  storage::MemberIdentity identity_;
  bool listed_ = false;
  std::string snapshot_name_;
  std::optional<storage::SnapshotReader> snapshot_;
  std::vector<std::uint64_t> segments_;
  std::size_t next_segment_ = 0;
};

std::optional<std::string> FileCheck::Tick(Instant now) {
  if (stepping_ || interval_ == 0s) return std::nullopt;
  if (round_ && round_->over) {
    const std::optional<std::string> damage = std::exchange(round_, nullptr)->damage;
    const bool known = std::exchange(wants_snapshot_, damage.has_value());
    // A segment goes only once a snapshot has passed its last entry, so look again until it has.
    next_ = now + (damage ? 3s : interval_);
    return known ? std::nullopt : damage;
  }
  if (!round_ && now < next_) return std::nullopt;
  if (!round_) round_ = std::make_shared<Round>(env_.files, identity_);
  stepping_ = true;
  env_.snapshot_worker.Run([round = round_] { round->Step(); }, [this] { stepping_ = false; });
  return std::nullopt;
}
}  // namespace holdfast
