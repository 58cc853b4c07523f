#pragma once
#include <map>
#include <memory>

#include "core/env/env.h"
#include "core/env/member_options.h"
#include "core/peer/peer_transport.h"
#include "core/raft/raft.h"
#include "core/replication/snapshot_stream.h"

namespace holdfast {
// Streams the state, from memory, to followers that the log no longer reaches and to members that
// ask for it (thesis, 5.1).
class SnapshotSender {
 public:
  // Pieces sent and not yet on the receiver's disk. At the limit the sender waits.
  static constexpr std::uint64_t kWindow = 16;

  SnapshotSender(const raft::Raft& raft, const MemberOptions& options, const Env& env,
                 PeerTransport& transport)
      : raft_(raft), options_(options), env_(env), transport_(transport) {}

  void OnResponse(MemberId from, const peer::InstallSnapshotResponse& ack);
  void Begin(MemberId to, std::unique_ptr<SnapshotStream> stream);
  // Ends the transfers that are complete or have failed, or else all. Returns their receivers.
  std::vector<MemberId> EndFinished(bool all);
  // Sends the next piece of each, with `rest` between them. Returns when the next is due, if it
  // waits for nothing else.
  Instant Flush(Duration rest);

  [[nodiscard]] bool Sending(MemberId to) const { return transfers_.contains(to); }
  // On the leader: those that answer, lack entries that the log has dropped, and get nothing yet.
  [[nodiscard]] std::vector<MemberId> FollowersInNeed() const;

 private:
  struct Transfer {
    std::uint64_t id = 0;
    Term term;
    std::unique_ptr<SnapshotStream> stream;
    std::uint64_t sent = 0;
    std::uint64_t written = 0;
    Instant moved;
    Instant next_piece;
    bool ended = false;
  };
  void SendPiece(MemberId to, Transfer& transfer);
  static bool MaySend(const Transfer& transfer) {
    return transfer.stream && transfer.sent < transfer.written + kWindow;
  }

  const raft::Raft& raft_;
  const MemberOptions& options_;
  const Env& env_;
  PeerTransport& transport_;
  std::map<MemberId, Transfer> transfers_;
};
}  // namespace holdfast
