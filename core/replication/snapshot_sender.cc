#include "core/replication/snapshot_sender.h"

namespace holdfast {
void SnapshotSender::OnResponse(MemberId from, const peer::InstallSnapshotResponse& ack) {
  const auto it = transfers_.find(from);
  if (it == transfers_.end() || it->second.id != ack.transfer()) return;
  Transfer& transfer = it->second;
  transfer.written = std::max(transfer.written, ack.written());
  transfer.moved = raft_.now();
  transfer.ended = ack.ended();
}

void SnapshotSender::Begin(MemberId to, std::unique_ptr<SnapshotStream> stream) {
  env_.log.Info("sending a snapshot to " + raft_.membership().NameOf(to));
  Transfer& transfer = transfers_[to];
  transfer.id = env_.RandomId();
  transfer.term = raft_.term();
  transfer.stream = std::move(stream);
  transfer.moved = raft_.now();
}

void SnapshotSender::SendPiece(MemberId to, Transfer& transfer) {
  peer::PeerMessage message;
  peer::InstallSnapshot& piece = *message.mutable_install_snapshot();
  if (!transfer.stream->Next(options_.chunk_bytes, *piece.mutable_bytes())) {
    transfer.stream.reset();
    return;
  }
  piece.set_transfer(transfer.id);
  piece.set_number(transfer.sent++);
  piece.set_term(Raw(transfer.term));
  transport_.Send(to, message);
}

std::vector<MemberId> SnapshotSender::EndFinished(bool all) {
  std::vector<MemberId> ended;
  for (const auto& [id, transfer] : transfers_) {
    if (all || transfer.ended || transfer.term != raft_.term() ||
        raft_.now() - transfer.moved > 2s + 4 * raft_.timing().election)
      ended.push_back(id);
  }
  for (const MemberId id : ended) transfers_.erase(id);
  return ended;
}

std::vector<MemberId> SnapshotSender::FollowersInNeed() const {
  std::vector<MemberId> followers;
  if (raft_.leading() == nullptr) return followers;
  for (const auto& [id, progress] : raft_.leading()->followers) {
    const bool answers =
        progress.incarnation != 0 && raft_.now() - progress.heard < raft_.timing().election;
    if (progress.next <= raft_.log().base() && answers && !Sending(id)) followers.push_back(id);
  }
  return followers;
}

Instant SnapshotSender::Flush(Duration rest) {
  Instant due = kNever;
  for (auto& [id, transfer] : transfers_) {
    if (MaySend(transfer) && raft_.now() >= transfer.next_piece) {
      SendPiece(id, transfer);
      transfer.next_piece = raft_.now() + rest;
    }
    if (MaySend(transfer)) due = std::min(due, transfer.next_piece);
  }
  return due;
}
}  // namespace holdfast
