#pragma once
#include <absl/container/btree_set.h>

#include <functional>
#include <map>

#include "core/peer/peer_transport.h"
#include "core/raft/raft.h"

namespace holdfast {
// On the leader, drops the proposals that it has seen. A member may send one any number of times,
// to any number of leaders, and it enters the log once.
//
// That needs no replicated table. Whatever can still commit from earlier terms is in this leader's
// log, so it looks there, from the index that the sender has applied, and from then on remembers
// what it takes itself.
//
// This covers only a member's resends. A client's retry is a new proposal, which the sessions of
// thesis 6.3 recognise (core/state/store/session_table.cc).
class ProposalDeduper {
 public:
  struct Sender {
    MemberId member{};
    std::uint64_t incarnation = 0;
    LogIndex applied;
    std::uint64_t floor = 0;  // Its lowest number that is still pending. Lower ones are dropped.
  };
  // Puts a member's proposal in the log, now or later. False if there is no room for it.
  using Append = std::function<bool(MemberId, Origin, EntryKind, SharedBytes)>;

  ProposalDeduper(const raft::Raft& raft, Append append)
      : raft_(raft), append_(std::move(append)) {}

  // Whether that sender's proposals can be taken now. If so, Take may follow at once.
  bool Open(const Sender& sender);
  void Take(std::uint64_t number, EntryKind kind, SharedBytes data);
  // Both of those, for a follower's message.
  void OnForward(MemberId from, peer::ForwardedProposals& forward);

 private:
  struct Record {
    Term term;
    Sender sender;  // As first seen, but for its floor.
    absl::btree_set<std::uint64_t> taken;
  };

  const raft::Raft& raft_;
  Append append_;
  std::map<MemberId, Record> records_;
  Record* open_ = nullptr;
};
}  // namespace holdfast
