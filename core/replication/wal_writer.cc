#include "core/replication/wal_writer.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr Duration kSealAfter = 100ms;
constexpr Duration kFullDiskRetry = 100ms;

// Not on the log's worker: each can take ten milliseconds, for which every write would wait.
void RemoveSegments(const Env& world, std::vector<std::string> names) {
  auto result = std::make_shared<Status>();
  world.snapshot_worker.Run(
      [&files = world.files, names = std::move(names), result] {
        // One that cannot be removed, as somebody else has done so, must not hold up the rest.
        for (const std::string& name : names) {
          if (const Status removed = files.Remove(name); !removed.ok()) *result = removed;
        }
      },
      [&log = world.log, result] {
        if (!result->ok()) log.Warn("old log files remain: " + result->error().message);
      });
}
}  // namespace

void WalWriter::Collect() {
  if (!result_) return;
  const Status result = *std::exchange(result_, std::nullopt);
  if (result.ok()) {
    if (std::exchange(full_, false))
      context_.Announce(event::kDisk, LogLevel::kInfo, "the disk has room again");
    context_.meters.log_bytes += batch_->bytes.size();
    context_.meters.log_syncs.Add(context_.now - began_);
    batch_.reset();
    finished_ = context_.now;
    recent_[writes_++ % recent_.size()] = finished_ - began_;
    context_.raft.FinishWrite();
  } else if (result.error().code == Code::kResourceExhausted) {
    if (!std::exchange(full_, true)) {
      context_.Announce(event::kDisk, LogLevel::kError,
                        "the disk is full, so this member stores no writes until space is freed: " +
                            result.error().message);
    }
    retry_at_ = context_.now + kFullDiskRetry;
  } else {
    context_.exit = {ExitCode::kDiskFailed, "the log cannot be written: " + result.error().message};
  }
}

void WalWriter::Flush(bool closing) {
  if (batch_) {
    if (context_.now >= retry_at_) Submit();
    return;
  }
  raft::Raft& raft = context_.raft;
  std::optional<raft::Write> write = raft.BeginWrite();
  if (write) {
    unsealed_ = true;
  } else if (unsealed_ && (closing || context_.now >= finished_ + kSealAfter)) {
    write = raft.BeginWrite(/*even_if_empty=*/true);
    unsealed_ = false;
  }
  if (!write) return;
  const RaftLog& log = raft.log();
  batch_ = std::make_shared<storage::WalBatch>(storage::WalBatchHead{
      write->hard_state, write->previous, log.MarkAt(write->last), write->committed});
  batch_->bytes.reserve(batch_->bytes.size() +
                        log.BytesBetween(write->previous.index, write->last));
  for (LogIndex index = write->previous.index + 1; index <= write->last; ++index) {
    AppendEntry(batch_->bytes, log.At(index));
  }
  Submit();
}

void WalWriter::Submit() {
  began_ = context_.now;
  retry_at_ = kNever;
  auto result = std::make_shared<Status>();
  context_.world.log_worker.Run(
      [file = file_, batch = batch_, result] { *result = file->Append(*batch); },
      [this, result] {
        result_ = *result;
        context_.world.wake();
      });
}

void WalWriter::EndSegment() {
  context_.world.log_worker.Run([file = file_] { file->EndSegment(); }, [] {});
}

void WalWriter::Release(LogIndex snapshot) {
  auto names = std::make_shared<std::vector<std::string>>();
  context_.world.log_worker.Run(
      [file = file_, snapshot, names] { *names = file->Release(snapshot); },
      [&world = context_.world, names] { RemoveSegments(world, std::move(*names)); });
}

Duration WalWriter::stalled_for() const {
  return batch_ && retry_at_ == kNever ? context_.now - began_ : Duration();
}

Duration WalWriter::sync_time() const { return std::max(stalled_for(), std::ranges::min(recent_)); }
}  // namespace holdfast
