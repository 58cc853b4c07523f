#pragma once
#include <memory>
#include <optional>

#include "core/api/state_machine.h"
#include "core/peer/peer_transport.h"
#include "core/raft/raft.h"
#include "core/replication/snapshot_file_writer.h"

namespace holdfast {
// Takes a peer's snapshot into a new state and onto the disk, both at once.
class SnapshotReceiver {
 public:
  struct Received {
    LogBase base;
    std::unique_ptr<StateLoader> state;  // Finished.
    std::uint64_t bytes = 0;
    MemberId source{};
  };

  SnapshotReceiver(const raft::Raft& raft, const Env& env, PeerTransport& transport,
                   StateMachine& machine)
      : raft_(raft), env_(env), transport_(transport), machine_(machine) {}

  void OnInstallSnapshot(MemberId from, peer::InstallSnapshot& piece);
  // Gives a snapshot once it is whole and synced.
  std::optional<Received> Flush();
  [[nodiscard]] bool busy() const { return transfer_.has_value(); }

 private:
  struct Transfer {
    MemberId from{};
    std::uint64_t id = 0;
    Received snapshot;
    std::unique_ptr<SnapshotFileWriter> writer;
    std::uint64_t received = 0;
    Instant moved;
    Instant acked;
    std::uint64_t acked_written = 0;
    bool whole = false;
    bool committing = false;
  };
  Status Begin(MemberId from, const peer::InstallSnapshot& piece);
  Status Add(std::string_view piece);
  void Acknowledge(bool ended);
  void Fail(const Error& error);

  const raft::Raft& raft_;
  const Env& env_;
  PeerTransport& transport_;
  StateMachine& machine_;
  std::optional<Transfer> transfer_;
  Instant rest_until_;
};
}  // namespace holdfast
