#include "core/replication/snapshot_sender.h"

namespace holdfast {
void SnapshotSender::OnAck(MemberId from, const peer::SnapshotAck& ack) {
  const auto it = transfers_.find(from);
  if (it == transfers_.end() || it->second.id != ack.transfer()) return;
  Transfer& transfer = it->second;
  transfer.written = std::max(transfer.written, ack.written());
  transfer.moved = context_.now;
  transfer.ended = ack.ended();
}

void SnapshotSender::OnWanted(MemberId from, const peer::SnapshotWanted& wanted) {
  if (context_.corrupt || transfers_.contains(from)) return;
  if (context_.applied >= LogIndex(wanted.least_index())) Begin(from);
}

void SnapshotSender::Begin(MemberId to) {
  context_.log().Info("sending a snapshot to " + context_.NameOf(to));
  Transfer& transfer = transfers_[to];
  transfer.id = context_.world.RandomId();
  transfer.term = context_.raft.term();
  transfer.stream = std::make_unique<SnapshotStream>(context_, machine_);
  transfer.moved = context_.now;
}

void SnapshotSender::SendPiece(MemberId to, Transfer& transfer) {
  if (!transfer.stream || transfer.sent >= transfer.written + kWindow) return;
  peer::PeerMessage note;
  peer::SnapshotPiece& piece = *note.mutable_piece();
  if (!transfer.stream->Next(context_.options.chunk_bytes, *piece.mutable_bytes())) {
    transfer.stream.reset();
    return;
  }
  piece.set_transfer(transfer.id);
  piece.set_number(transfer.sent++);
  piece.set_term(Raw(transfer.term));
  context_.post.Send(to, note);
  context_.world.wake();
}

void SnapshotSender::Flush() {
  raft::Raft& raft = context_.raft;
  std::erase_if(transfers_, [&](const auto& item) {
    const Transfer& transfer = item.second;
    const bool over = transfer.ended || context_.corrupt || transfer.term != raft.term() ||
                      context_.now - transfer.moved > 2s + 4 * context_.timing.election;
    if (over) raft.EndSnapshot(item.first);
    return over;
  });
  if (const raft::Leader* leader = raft.leading(); leader != nullptr && !context_.corrupt) {
    for (const auto& [id, progress] : leader->followers) {
      const bool alive =
          progress.process != 0 && context_.now - progress.heard < context_.timing.election;
      if (progress.next > raft.log().base() || !alive || transfers_.contains(id)) continue;
      Begin(id);
      raft.ExpectSnapshot(id, context_.applied);
    }
  }
  for (auto& [id, transfer] : transfers_) SendPiece(id, transfer);
}
}  // namespace holdfast
