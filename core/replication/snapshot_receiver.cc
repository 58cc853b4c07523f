#include "core/replication/snapshot_receiver.h"

namespace holdfast {
namespace {
constexpr std::string_view kName = "the snapshot that was sent";
}  // namespace

Status SnapshotReceiver::Begin(MemberId from, const peer::InstallSnapshot& piece) {
  Transfer& transfer = transfer_.emplace(Transfer{});
  transfer.from = from;
  transfer.id = piece.transfer();
  const auto head = storage::DecodeSnapshotHead(piece.bytes(), kName);
  HOLDFAST_TRY(head);
  std::optional<Membership> membership = Membership::Decode(head->membership);
  if (!membership) return Error(Code::kDataLoss, "its list of members cannot be read");
  transfer.snapshot.base = {head->last, head->clock, std::move(*membership)};
  transfer.snapshot.state = machine_.Load();
  transfer.snapshot.source = head->source;
  transfer.writer = std::make_unique<SnapshotFileWriter>(env_, "received", head->last.index);
  return {};
}

Status SnapshotReceiver::Add(std::string_view piece) {
  Transfer& transfer = *transfer_;
  const auto chunk = storage::DecodeSnapshotChunk(piece, transfer.snapshot.base.last_included,
                                                  transfer.received, kName);
  HOLDFAST_TRY(chunk);
  transfer.whole = chunk->empty();
  return transfer.whole ? transfer.snapshot.state->Finish() : transfer.snapshot.state->Add(*chunk);
}

void SnapshotReceiver::OnInstallSnapshot(MemberId from, peer::InstallSnapshot& piece) {
  if (transfer_ && transfer_->committing) return;
  const bool ours = transfer_ && transfer_->id == piece.transfer();
  Status status;
  if (ours && piece.number() == transfer_->received && !transfer_->whole) {
    status = Add(piece.bytes());
  } else if (!ours && piece.number() == 0 && Term(piece.term()) == raft_.term() &&
             raft_.now() >= rest_until_) {
    status = Begin(from, piece);
  } else {
    return;  // One was lost on the way. The sender will time out and begin again.
  }
  if (!status.ok()) return Fail(status.error());
  ++transfer_->received;
  transfer_->moved = raft_.now();
  transfer_->writer->Append(std::move(*piece.mutable_bytes()));
}

void SnapshotReceiver::Acknowledge(bool ended) {
  Transfer& transfer = *transfer_;
  transfer.acked = raft_.now();
  transfer.acked_written = transfer.writer ? transfer.writer->written() : 0;
  peer::PeerMessage message;
  message.mutable_install_snapshot_response()->set_transfer(transfer.id);
  message.mutable_install_snapshot_response()->set_written(transfer.acked_written);
  message.mutable_install_snapshot_response()->set_ended(ended);
  transport_.Send(transfer.from, message);
}

void SnapshotReceiver::Fail(const Error& error) {
  env_.log.Warn("a snapshot from " + raft_.membership().NameOf(transfer_->from) +
                " could not be taken: " + error.message);
  rest_until_ = raft_.now() + 1s;
  transfer_.reset();
}

std::optional<SnapshotReceiver::Received> SnapshotReceiver::Flush() {
  if (!transfer_) return std::nullopt;
  Transfer& transfer = *transfer_;
  SnapshotFileWriter& writer = *transfer.writer;
  if (const std::optional<Status> result = writer.result()) {
    if (!result->ok()) {
      Fail(result->error());
      return std::nullopt;
    }
    Acknowledge(/*ended=*/true);
    Received snapshot = std::move(transfer.snapshot);
    snapshot.bytes = writer.bytes();
    transfer_.reset();
    return snapshot;
  }
  // The sender's term is synced first, or a crash could leave a snapshot (thesis, 5.1) from a later
  // term than the WAL knows.
  if (transfer.whole && !transfer.committing && raft_.hard_state_synced()) {
    transfer.committing = true;
    writer.Commit();
  }
  // While the wait is for our own disk, the sender is told to be patient.
  const bool busy = transfer.whole || writer.written() < transfer.received;
  if (writer.written() > transfer.acked_written || (busy && raft_.now() - transfer.acked > 500ms)) {
    transfer.moved = raft_.now();
    Acknowledge(/*ended=*/false);
  } else if (raft_.now() - transfer.moved > raft_.timing().request_timeout()) {
    transfer_.reset();
  }
  return std::nullopt;
}
}  // namespace holdfast
