#pragma once
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/peer/peer_transport.h"
#include "core/raft/raft.h"

namespace holdfast {
// Finds out that a member has started from an old copy of its data directory, such as a machine
// snapshot. Raft needs a member to remember its votes and what it acknowledged (thesis, 3.8).
//
// Each member reports how far its disk has come, and its peers say that back to it after a restart.
// If the disk then held less, the member cannot know how much it has forgotten. It abstains until
// the leader, or else every other member, has said where its log ends.
//
// This is a best effort, not a guarantee. Peers keep what they heard only in memory, so an old copy
// goes unnoticed unless a peer that heard the later state is still running, and reaches this member
// before it votes.
class StaleDataDirDetector {
 public:
  // What the member must vote as if it still held.
  struct LostLog {
    Term term;
    EntryId end;
  };

  // `raft` is as it was read from the disk.
  explicit StaleDataDirDetector(const raft::Raft& raft);

  // Returns true if this ping is the first to show that the directory is an old copy.
  bool OnPing(MemberId from, const peer::Ping& ping);
  void OnRefused(MemberId id) { Find(id).refused = true; }
  // Returns false if the message must be dropped. One about a vote is, until peers have had a
  // chance to speak, and its sender repeats it. So is one that a follower would count, if it may be
  // from an earlier run.
  bool OnRaftMessage(const raft::Message& message);
  [[nodiscard]] bool IsLatestRun(MemberId id, std::uint64_t incarnation) const;
  void FillPing(MemberId to, peer::Ping& ping) const;

  // While Raft abstains: how far its log may have come, once that is known. `caught_up` says that a
  // ReadIndex of this run has been applied.
  [[nodiscard]] std::optional<LostLog> KnownLoss(bool caught_up) const;
  // A member whose word KnownLoss still needs if there is no leader, or else kNoMember.
  [[nodiscard]] MemberId AwaitedMember() const;

 private:
  // Beyond this many, peers that are not in the membership are forgotten.
  static constexpr std::size_t kMaxPeers = 128;
  // Of a peer that has not pinged. One of the first release pings only the members that it lists.
  static constexpr int kMaxVotesDropped = 40;

  // Within a term, a member's log keeps what it has synced of the leader's. So this never falls.
  using Position = std::pair<Term, LogIndex>;
  struct Peer {
    // The furthest that two of its runs have come, by incarnation. One of them is not the present
    // run.
    std::map<std::uint64_t, Position> runs;
    std::uint64_t incarnation = 0;
    Instant incarnation_heard;
    // That run has answered a ping that left after then, so it outlived every other that was heard.
    bool latest_run = false;
    bool pinged = false;
    bool refused = false;
    int votes_dropped = 0;
    std::optional<LostLog> log;          // From a ping that it sent after it had heard this run.
    std::vector<std::uint64_t> members;  // From the same ping.
  };
  Peer& Find(MemberId id);
  void Remember(MemberId id, std::uint64_t incarnation, Position position);
  [[nodiscard]] std::optional<LostLog> LogOf(MemberId id) const;
  [[nodiscard]] const Peer* NewestPeer() const;
  [[nodiscard]] bool HasWaitedForVoters() const;

  const raft::Raft& raft_;
  const Position at_start_;
  const Instant started_;
  std::map<MemberId, Peer> peers_;
  Term remembered_term_;  // The highest in which a peer knew an earlier run.
  bool detected_ = false;
};
}  // namespace holdfast
