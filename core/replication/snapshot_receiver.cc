#include "core/replication/snapshot_receiver.h"

namespace holdfast {
namespace {
constexpr std::string_view kName = "the snapshot that was sent";
}  // namespace

Status SnapshotReceiver::Begin(MemberId from, const peer::SnapshotPiece& piece) {
  Transfer& transfer = transfer_.emplace(Transfer{});
  transfer.from = from;
  transfer.id = piece.transfer();
  const auto head = storage::DecodeSnapshotHead(piece.bytes(), kName);
  HOLDFAST_TRY(head);
  std::optional<Membership> membership = Membership::Decode(head->membership);
  if (!membership) return Error(Code::kDataLoss, "its list of members cannot be read");
  transfer.arrival.base = {head->mark, head->clock, std::move(*membership)};
  transfer.arrival.state = machine_.Load();
  transfer.arrival.source = head->source;
  transfer.spool = std::make_unique<SnapshotSpool>(context_.world, "received", head->mark.index);
  return {};
}

Status SnapshotReceiver::Add(std::string_view piece) {
  Transfer& transfer = *transfer_;
  const auto chunk =
      storage::DecodeSnapshotChunk(piece, transfer.arrival.base.mark, transfer.received, kName);
  HOLDFAST_TRY(chunk);
  transfer.whole = chunk->empty();
  return transfer.whole ? transfer.arrival.state->Finish() : transfer.arrival.state->Add(*chunk);
}

void SnapshotReceiver::OnPiece(MemberId from, peer::SnapshotPiece& piece) {
  if (transfer_ && transfer_->committing) return;
  const bool ours = transfer_ && transfer_->id == piece.transfer();
  Status status;
  if (ours && piece.number() == transfer_->received && !transfer_->whole) {
    status = Add(piece.bytes());
  } else if (!ours && piece.number() == 0 && Term(piece.term()) == context_.raft.term() &&
             context_.now >= rest_until_) {
    status = Begin(from, piece);
  } else {
    return;  // One was lost on the way. The sender will time out and begin again.
  }
  if (!status.ok()) return Fail(status.error());
  ++transfer_->received;
  transfer_->moved = context_.now;
  transfer_->spool->Append(std::move(*piece.mutable_bytes()));
}

void SnapshotReceiver::Acknowledge(bool ended) {
  Transfer& transfer = *transfer_;
  transfer.acked = context_.now;
  transfer.acked_written = transfer.spool ? transfer.spool->written() : 0;
  peer::PeerMessage note;
  note.mutable_piece_ack()->set_transfer(transfer.id);
  note.mutable_piece_ack()->set_written(transfer.acked_written);
  note.mutable_piece_ack()->set_ended(ended);
  context_.post.Send(transfer.from, note);
}

void SnapshotReceiver::Fail(const Error& error) {
  context_.log().Warn("a snapshot from " + context_.NameOf(transfer_->from) +
                      " could not be taken: " + error.message);
  rest_until_ = context_.now + 1s;
  transfer_.reset();
}

std::optional<SnapshotReceiver::Arrival> SnapshotReceiver::Flush() {
  if (!transfer_) return std::nullopt;
  Transfer& transfer = *transfer_;
  SnapshotSpool& spool = *transfer.spool;
  if (const std::optional<Status> result = spool.result()) {
    if (!result->ok()) {
      Fail(result->error());
      return std::nullopt;
    }
    Acknowledge(/*ended=*/true);
    Arrival arrival = std::move(transfer.arrival);
    arrival.bytes = spool.bytes();
    transfer_.reset();
    return arrival;
  }
  // The disk must not get ahead of the term in which the snapshot was sent.
  if (transfer.whole && !transfer.committing && context_.raft.hard_state_synced()) {
    transfer.committing = true;
    spool.Commit();
  }
  // While the wait is for our own disk, the sender is told to be patient.
  const bool busy = transfer.whole || spool.written() < transfer.received;
  if (spool.written() > transfer.acked_written || (busy && context_.now - transfer.acked > 500ms)) {
    transfer.moved = context_.now;
    Acknowledge(/*ended=*/false);
  } else if (context_.now - transfer.moved > context_.patience()) {
    transfer_.reset();
  }
  return std::nullopt;
}
}  // namespace holdfast
