#pragma once
#include <cstdint>
#include <optional>
#include <string>

#include "core/raft/raft.h"

namespace holdfast::model {
// The real Raft of one member, with its disk, as a value that a search can copy and compare.
//
// Each method is one turn. No timeout ever passes, and every delay that only batches messages has
// passed by the next turn. So what a node does depends on no reading of its clock.
class Node {
 public:
  Node(MemberId self, const Membership& founders);

  raft::Ready Receive(raft::Message message);
  // Finishes the write under way.
  raft::Ready Sync();
  raft::Ready Propose(EntryKind kind, std::string data);
  raft::Ready Read();
  raft::Ready Campaign();
  // Loses all that is not synced. With `damaged` it loses its last entry too, and knows that.
  raft::Ready Restart(bool damaged);

  [[nodiscard]] const raft::Raft& raft() const { return *raft_; }
  [[nodiscard]] const raft::Recovered& disk() const { return disk_; }
  [[nodiscard]] bool writing() const { return writing_.has_value(); }
  // Equal for nodes that behave alike.
  [[nodiscard]] std::string Key() const;

 private:
  void Start(MemberId self, std::uint64_t incarnation);
  raft::Ready EndTurn();

  std::optional<raft::Raft> raft_;
  raft::Recovered disk_;
  std::optional<raft::Recovered> writing_;  // The disk as it will be.
};
}  // namespace holdfast::model
