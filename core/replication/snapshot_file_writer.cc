#include "core/replication/snapshot_file_writer.h"

namespace holdfast {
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
