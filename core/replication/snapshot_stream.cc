#include "core/replication/snapshot_stream.h"

namespace holdfast {
bool SnapshotStream::Next(std::size_t size, std::string& piece) {
  if (!state_) return false;
  if (pieces_ == 0) {
    piece += storage::EncodeSnapshotHead(head_);
  } else {
    chunk_.clear();
    while (state_ && chunk_.empty()) {
      if (!state_->Next(size, chunk_)) state_.reset();
    }
    storage::AppendSnapshotChunk(piece, head_.last, pieces_, chunk_);
  }
  ++pieces_;
  return true;
}

SnapshotFileWriter::SnapshotFileWriter(const Env& env, std::string_view purpose, LogIndex index)
    : env_(env),
      job_(std::make_shared<Job>(
          Job{storage::SnapshotWriter(env.files, purpose, storage::SnapshotName(index)), {}})) {}

SnapshotFileWriter::~SnapshotFileWriter() {
  if (result() && result()->ok()) return;
  env_.snapshot_worker.Run([job = job_] { job->writer.Abandon(); }, [] {});
}

void SnapshotFileWriter::Append(std::string piece) {
  bytes_ += piece.size();
  Run([piece = std::move(piece)](storage::SnapshotWriter& writer) { return writer.Append(piece); },
      /*last=*/false);
}

void SnapshotFileWriter::Commit() {
  Run([](storage::SnapshotWriter& writer) { return writer.Commit(); }, /*last=*/true);
}

void SnapshotFileWriter::Run(std::function<Status(storage::SnapshotWriter&)> step, bool last) {
  auto status = std::make_shared<Status>();
  env_.snapshot_worker.Run(
      [job = job_, step = std::move(step), status] {
        if (job->status.ok()) job->status = step(job->writer);
        *status = job->status;
      },
      [progress = progress_, status, last, &env = env_] {
        if (last || !status->ok()) {
          progress->result = *status;
        } else {
          ++progress->written;
        }
        env.wake();
      });
}
}  // namespace holdfast
