#pragma once
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/sim/model/node.h"

namespace holdfast::model {
// What can happen to a node. Those before kSync come from outside, and a scenario limits them.
enum class Event : std::uint8_t {
  kWrite,
  kChangeMembers,
  kRead,
  kCampaign,
  kRestart,
  kRestartDamaged,
  kSync,
  kReceive,
};

// Numbers each state of a host, which is a node and the messages on their way to it, and remembers
// what follows from each. So Raft runs once for each state of a node, however many states of the
// cluster that is part of.
//
// Messages arrive in any order or never, and at most once.
class Hosts {
 public:
  using Id = std::uint32_t;

  // A log, in memory or on a disk.
  struct Log {
    std::string terms;         // One byte for each entry.
    EntryId vote_floor;        // It gives no vote to a log that ends before this.
    std::uint32_t voters = 0;  // By its latest membership, one bit for each host.
    std::size_t quorum = 0;
    bool may_campaign = false;
  };
  struct State {
    Node node;
    Log memory;
    Log disk;
  };
  struct Move {
    Event event{};
    Id message = 0;  // For kReceive.
    Id next = 0;
    std::vector<std::pair<std::size_t, Id>> sent;  // Each message, after its receiver's position.
    std::optional<LogIndex> read_index;
  };

  // kChangeMembers proposes `changed`. The member at position N has the id N + 1.
  explicit Hosts(Membership changed) : changed_(std::move(changed)) {}

  Id Start(MemberId self, const Membership& founders);
  Id WithMessage(Id host, Id message);
  Id WithoutMessages(Id host) { return HostId(hosts_[host].node, {}); }
  // Everything that can happen to it next. The reference stays valid.
  const std::vector<Move>& Moves(Id host);

  [[nodiscard]] const State& state(Id host) const { return nodes_[hosts_[host].node]; }
  [[nodiscard]] std::string Describe(const Move& move) const;

 private:
  struct Host {
    Id node = 0;
    std::vector<Id> inbox;  // Sorted.
    std::optional<std::vector<Move>> moves;
  };
  Id NodeId(Node node);
  Id MessageId(MemberId from, raft::Message message);
  Id HostId(Id node, std::vector<Id> inbox);
  // Its `next` is a node's id. Nothing if it cannot happen, or changes nothing.
  const std::optional<Move>& Step(Id node, Event event, Id message);
  std::optional<raft::Ready> Run(Node& node, Event event, Id message) const;

  Membership changed_;
  std::deque<State> nodes_;
  std::deque<raft::Message> messages_;
  std::deque<Host> hosts_;
  absl::flat_hash_map<std::string, Id> node_ids_;
  absl::flat_hash_map<std::string, Id> message_ids_;
  absl::flat_hash_map<std::pair<Id, std::vector<Id>>, Id> host_ids_;
  absl::flat_hash_map<std::pair<Id, Id>, Id> with_message_;
  std::map<std::tuple<Id, Event, Id>, std::optional<Move>> steps_;
};
}  // namespace holdfast::model
