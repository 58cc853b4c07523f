#include "tests/sim/model/node.h"

#include <utility>

#include "core/base/bytes.h"

namespace holdfast {
namespace model {
class KeyWriter {
 public:
  template <typename... Values>
  void Add(const Values&... values) {
    (AddOne(values), ...);
  }
  std::string key;

 private:
  template <typename Value>
  void AddOne(const Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      AppendVarint(key, value);
    } else if constexpr (requires { Raw(value); }) {
      Add(Raw(value));
    } else if constexpr (requires { value.first; }) {
      Add(value.first, value.second);
    } else {
      Add(value.size());
      for (const auto& item : value) Add(item);
    }
  }
  void AddOne(const EntryId& id) { Add(id.term, id.index); }
  void AddOne(const HardState& state) { Add(state.term, state.vote, state.lost_through); }
  void AddOne(const LogEntry& entry) { Add(entry.term, static_cast<std::uint8_t>(entry.kind)); }
  void AddOne(const raft::Recovered& disk) { Add(disk.hard_state, disk.entries, disk.committed); }
  void AddOne(const raft::ReadIndexResponse& read) { Add(read.id, read.index); }

  // These name every field, so a new one does not compile until it is added or left out here.
  void AddOne(const raft::PendingRead& read) {
    const auto& [asker, id, round, index] = read;
    Add(asker, id, round, index);
  }
  void AddOne(const raft::Follower& follower) {
    const auto& [leader, heard, suspected, refused, match, acked, round, ack_due, vote_due,
                 announced, synced, last_read_id, answered, reads] = follower;
    Add(leader, suspected, match, acked, round, ack_due, vote_due, announced, synced, last_read_id,
        answered, reads);
  }
  void AddOne(const raft::Candidate& candidate) {
    const auto& [pre_vote, deadline, next_ask, hold_until, votes] = candidate;
    Add(pre_vote, votes);
  }
  void AddOne(const raft::Progress& progress) {
    const auto& [match, next, sent_after, probing, snapshotting, next_probe, told_committed,
                 told_synced, most_sent, awaited_commit, outside_last_quorum, last_sent,
                 last_commit_update, held_until, incarnation, earlier_runs_end, round, heard,
                 forget_at] = progress;
    Add(match, next, probing, told_committed, told_synced, most_sent, incarnation, earlier_runs_end,
        round);
  }
  void AddOne(const raft::Leader& leader) {
    const auto& [followers, term_start, announced, clock_base, active_since, uncommitted_since,
                 round, last_round, last_round_partial, next_heartbeat, reads, transferee,
                 transfer_deadline, next_timeout_now] = leader;
    Add(followers, term_start, announced, round, last_round_partial, reads);
  }
};
}  // namespace model

namespace raft {
class RaftInspector {
 public:
  static std::string Key(const Raft& raft) {
    model::KeyWriter out;
    out.Add(raft.incarnation_, raft.hard_state_, raft.committed_, raft.synced_hard_state_,
            raft.synced_, raft.written_, raft.acknowledged_, raft.role_.index());
    std::visit([&](const auto& role) { out.Add(role); }, raft.role_);
    out.Add(raft.log_.last_index());
    for (LogIndex index; index < raft.log_.last_index();) out.Add(raft.log_.At(++index));
    return out.key;
  }
};
}  // namespace raft

namespace model {
Node::Node(MemberId self, const Membership& founders) {
  disk_.base.membership = founders;
  Start(self, 100 * Raw(self));
}

void Node::Start(MemberId self, std::uint64_t incarnation) {
  raft_.emplace(self, incarnation, disk_, Instant(1s));
  raft_->SetTiming({.heartbeat = 1h,
                    .election = 10h,
                    .campaign_delay = 10h,
                    .last_resort = true,
                    .commit_round_trip = raft::Raft::kFarRoundTrip});
}

raft::Ready Node::EndTurn() {
  raft_->SetTime(raft_->now() + 10ms);
  raft_->Tick();
  raft::Ready ready = raft_->TakeReady();
  if (ready.write) {
    writing_ = {ready.write->hard_state, disk_.base, {}, ready.write->committed};
    for (LogIndex index; index < ready.write->last;)
      writing_->entries.push_back(raft_->log().At(++index));
  }
  return ready;
}

raft::Ready Node::Receive(raft::Message message) {
  raft_->Step(std::move(message));
  return EndTurn();
}

raft::Ready Node::Sync() {
  disk_ = *std::exchange(writing_, std::nullopt);
  raft_->FinishWrite();
  return EndTurn();
}

raft::Ready Node::Propose(EntryKind kind, std::string data) {
  raft_->Propose(kind, {}, SharedBytes(std::move(data)));
  return EndTurn();
}

raft::Ready Node::Read() {
  raft_->ReadIndex(1);
  return EndTurn();
}

// As at the end of a leadership transfer. A timeout comes to the same, once a pre-vote is won.
raft::Ready Node::Campaign() { return Receive({kNoMember, raft_->term(), raft::TimeoutNow{}}); }

raft::Ready Node::Restart(bool damaged) {
  writing_.reset();
  if (damaged && !disk_.entries.empty()) {
    disk_.hard_state.lost_through = {disk_.entries.back().term, disk_.entries.back().index};
    disk_.entries.pop_back();
  }
  Start(raft_->self(), raft_->incarnation() + 1);
  return EndTurn();
}

std::string Node::Key() const {
  KeyWriter out{};
  out.Add(disk_);
  if (writing_) out.Add(*writing_);
  return raft::RaftInspector::Key(*raft_) + out.key;
}
}  // namespace model
}  // namespace holdfast
