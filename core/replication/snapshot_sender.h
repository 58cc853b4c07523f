#pragma once
#include <map>
#include <memory>

#include "core/replication/snapshot_stream.h"

namespace holdfast {
// Streams the state, from memory, to followers that the log no longer reaches and to members that
// ask for it.
class SnapshotSender {
 public:
  // Pieces sent and not yet on the receiver's disk. At the limit the sender waits.
  static constexpr std::uint64_t kWindow = 16;

  SnapshotSender(Context& context, StateMachine& machine) : context_(context), machine_(machine) {}

  void OnAck(MemberId from, const peer::SnapshotAck& ack);
  void OnWanted(MemberId from, const peer::SnapshotWanted& wanted);
  void Flush();

 private:
  struct Transfer {
    std::uint64_t id = 0;
    Term term;
    std::unique_ptr<SnapshotStream> stream;
    std::uint64_t sent = 0;
    std::uint64_t written = 0;
    Instant moved;
    bool ended = false;
  };
  void Begin(MemberId to);
  void SendPiece(MemberId to, Transfer& transfer);

  Context& context_;
  StateMachine& machine_;
  std::map<MemberId, Transfer> transfers_;
};
}  // namespace holdfast
