#pragma once
#include <memory>
#include <optional>

#include "core/replication/snapshot_stream.h"

namespace holdfast {
// Takes a peer's snapshot into a new state and onto the disk, both at once.
class SnapshotReceiver {
 public:
  struct Arrival {
    LogBase base;
    std::unique_ptr<StateLoader> state;  // Finished.
    std::uint64_t bytes = 0;
    MemberId source{};
  };

  SnapshotReceiver(Context& context, StateMachine& machine)
      : context_(context), machine_(machine) {}

  void OnPiece(MemberId from, peer::SnapshotPiece& piece);
  // Gives a snapshot once it is whole and synced.
  std::optional<Arrival> Flush();
  [[nodiscard]] bool busy() const { return transfer_.has_value(); }

 private:
  struct Transfer {
    MemberId from{};
    std::uint64_t id = 0;
    Arrival arrival;
    std::unique_ptr<SnapshotSpool> spool;
    std::uint64_t received = 0;
    Instant moved;
    Instant acked;
    std::uint64_t acked_written = 0;
    bool whole = false;
    bool committing = false;
  };
  Status Begin(MemberId from, const peer::SnapshotPiece& piece);
  Status Add(std::string_view piece);
  void Acknowledge(bool ended);
  void Fail(const Error& error);

  Context& context_;
  StateMachine& machine_;
  std::optional<Transfer> transfer_;
  Instant rest_until_;
};
}  // namespace holdfast
