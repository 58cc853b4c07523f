#include "core/replication/wal_writer.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr Duration kConfirmTailAfter = 100ms;
constexpr Duration kFullDiskRetry = 100ms;
constexpr std::size_t kUsualBatchBytes = 128 << 10;  // Large entries are not copied into it.

// Not on the log's worker: each can take ten milliseconds, for which every write would wait.
void RemoveSegments(const Env& env, std::vector<std::string> names) {
  auto result = std::make_shared<Status>();
  env.snapshot_worker.Run(
      [&files = env.files, names = std::move(names), result] {
        // One that cannot be removed, as somebody else has done so, must not hold up the rest.
        for (const std::string& name : names) {
          if (const Status removed = files.Remove(name); !removed.ok()) *result = removed;
        }
      },
      [&log = env.log, result] {
        if (!result->ok()) log.Warn("old log files remain: " + result->error().message);
      });
}
}  // namespace

bool WalWriter::CollectSync() {
  if (!result_) return false;
  const Status result = *std::exchange(result_, std::nullopt);
  if (result.ok()) {
    if (std::exchange(full_, false))
      events_.Announce(event::kDisk, LogLevel::kInfo, "the disk has room again");
    bytes_written_ += batch_->size();
    sync_times_.Add(raft_.now() - began_);
    batch_.reset();
    finished_ = raft_.now();
    recent_[writes_++ % recent_.size()] = finished_ - began_;
  } else if (result.error().code == Code::kResourceExhausted) {
    if (!std::exchange(full_, true)) {
      events_.Announce(event::kDisk, LogLevel::kError,
                       "the disk is full, so this member stores no writes until space is freed: " +
                           result.error().message);
    }
    retry_at_ = raft_.now() + kFullDiskRetry;
  } else {
    exit_ = {ExitCode::kDiskFailed, "the log cannot be written: " + result.error().message};
  }
  return result.ok();
}

bool WalWriter::WantsToRecordCommit(bool closing) const {
  return tail_unconfirmed_ && (closing || raft_.now() >= finished_ + kConfirmTailAfter);
}

void WalWriter::Flush(const std::optional<raft::Write>& write) {
  if (batch_ && raft_.now() >= retry_at_) Submit();
  if (!write) return;
  tail_unconfirmed_ = !write->commit_only;
  const RaftLog& log = raft_.log();
  batch_ = std::make_shared<storage::WalBatch>(storage::WalBatchHead{
      write->hard_state, write->previous, log.IdAt(write->last), write->committed});
  batch_->body.buffer().reserve(
      std::min(log.BytesBetween(write->previous.index, write->last), kUsualBatchBytes));
  for (LogIndex index = write->previous.index + 1; index <= write->last; ++index) {
    EncodeEntry(batch_->body, log.At(index));
  }
  Submit();
}

void WalWriter::Submit() {
  began_ = raft_.now();
  retry_at_ = kNever;
  auto result = std::make_shared<Status>();
  env_.log_worker.Run([file = file_, batch = batch_, result] { *result = file->Append(*batch); },
                      [this, result] {
                        result_ = *result;
                        env_.wake();
                      });
}

void WalWriter::EndSegment() {
  env_.log_worker.Run([file = file_] { file->EndSegment(); }, [] {});
}

void WalWriter::Release(LogIndex snapshot) {
  auto names = std::make_shared<std::vector<std::string>>();
  env_.log_worker.Run([file = file_, snapshot, names] { *names = file->Release(snapshot); },
                      [&env = env_, names] { RemoveSegments(env, std::move(*names)); });
}

Duration WalWriter::stalled_for() const {
  return batch_ && retry_at_ == kNever ? raft_.now() - began_ : Duration();
}

Duration WalWriter::sync_time() const { return std::max(stalled_for(), std::ranges::min(recent_)); }
}  // namespace holdfast
