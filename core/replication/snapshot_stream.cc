#include "core/replication/snapshot_stream.h"

namespace holdfast {
SnapshotStream::SnapshotStream(const Context& context, StateMachine& machine)
    : state_(machine.Pin()) {
  const LogBase base = context.raft.log().BaseAt(context.applied);
  head_ = {context.identity.cluster,
           base.mark,
           base.clock,
           base.membership.Encode(),
           context.copied_from != kNoMember ? context.copied_from : context.self(),
           AncestorsOf(context.charter)};
}

bool SnapshotStream::Next(std::size_t size, std::string& piece) {
  if (!state_) return false;
  if (pieces_ == 0) {
    piece += storage::EncodeSnapshotHead(head_);
  } else {
    chunk_.clear();
    while (state_ && chunk_.empty()) {
      if (!state_->Next(size, chunk_)) state_.reset();
    }
    storage::AppendSnapshotChunk(piece, head_.mark, pieces_, chunk_);
  }
  ++pieces_;
  return true;
}

SnapshotSpool::SnapshotSpool(const Env& world, std::string_view purpose, LogIndex index)
    : world_(world),
      job_(std::make_shared<Job>(
          Job{storage::SnapshotWriter(world.files, purpose, storage::SnapshotName(index)), {}})) {}

SnapshotSpool::~SnapshotSpool() {
  if (result() && result()->ok()) return;
  world_.snapshot_worker.Run([job = job_] { job->writer.Abandon(); }, [] {});
}

void SnapshotSpool::Append(std::string piece) {
  bytes_ += piece.size();
  Run([piece = std::move(piece)](storage::SnapshotWriter& writer) { return writer.Append(piece); },
      /*last=*/false);
}

void SnapshotSpool::Commit() {
  Run([](storage::SnapshotWriter& writer) { return writer.Commit(); }, /*last=*/true);
}

void SnapshotSpool::Run(std::function<Status(storage::SnapshotWriter&)> step, bool last) {
  auto status = std::make_shared<Status>();
  world_.snapshot_worker.Run(
      [job = job_, step = std::move(step), status] {
        if (job->status.ok()) job->status = step(job->writer);
        *status = job->status;
      },
      [progress = progress_, status, last, &world = world_] {
        if (last || !status->ok()) {
          progress->result = *status;
        } else {
          ++progress->written;
        }
        world.wake();
      });
}
}  // namespace holdfast
