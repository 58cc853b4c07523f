#pragma once
#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>
#include <vector>

#include "core/base/ids.h"
#include "tests/sim/host.h"

namespace holdfast::sim {
// Raft's safety properties (thesis, figure 3.2), checked after every turn of every member. It
// follows one cluster: the first that it sees.
class Invariants {
 public:
  struct Interval {
    Instant from;
    Instant to;
  };
  struct ClockJump {
    Instant when;
    Duration forward;
  };

  explicit Invariants(Scheduler& scheduler) : scheduler_(scheduler) {}

  void Check(Host& host);
  // Gives up the present cluster, and follows the next new one.
  void Forget();

  // Zero until a cluster has been founded.
  [[nodiscard]] ClusterId cluster_id() const { return seen_.cluster; }
  // The host that won each term so far.
  [[nodiscard]] const std::map<Term, const Host*>& leaders() const { return seen_.leaders; }
  // The latest that is committed.
  [[nodiscard]] const Membership& membership() const { return seen_.membership; }
  // That one, and those in any log that may yet be committed.
  [[nodiscard]] std::vector<const Membership*> PossibleMemberships() const;
  // Whether a committed membership has given it a vote at any time from `since` on.
  [[nodiscard]] bool VotedSince(MemberId id, Instant since) const;
  [[nodiscard]] Instant last_commit() const { return seen_.last_commit; }
  // Whether it has ever held the state. A founder may not have heard of the founding yet, or may
  // lack the backup that the cluster was restored from.
  [[nodiscard]] bool HasHadState(MemberId id) const { return seen_.had_state.contains(id); }
  // The times of over half a second in which nothing was committed.
  [[nodiscard]] const std::vector<Interval>& stalls() const { return seen_.stalls; }

  // Off for runs that damage a replica's state on purpose.
  bool compare_digests = true;
  // Each may shorten the leases of that moment by its length.
  std::vector<ClockJump> clock_jumps;

 private:
  struct Committed {
    Term term;
    std::uint64_t checksum = 0;
    Term seen_in;  // It was committed in this term or before.
  };
  struct Checked {
    std::uint64_t incarnation = 0;
    LogIndex index;
    std::uint64_t early_commits = 0;
    std::uint64_t quorum_reads = 0;
  };
  void CountShortcuts(const raft::Raft& raft, Checked& checked);
  struct Seen {
    ClusterId cluster{};
    std::map<Term, const Host*> leaders;
    absl::btree_map<LogIndex, Committed> committed;
    absl::flat_hash_map<std::uint64_t, std::uint64_t> digests;  // By log index.
    LogIndex commit_index;
    Instant last_commit;
    std::vector<Interval> stalls;
    Membership membership;
    std::map<std::pair<LogIndex, Term>, Membership> proposed;
    std::map<MemberId, Instant> voter_until;
    std::set<MemberId> had_state;
  };
  void CheckLeader(const Host& host, const raft::Raft& raft);
  void CheckCommitted(const Host& host, const Host::View& member);
  void FollowCommits(const raft::Raft& raft);
  void NoteMembership(const Membership& membership);

  Scheduler& scheduler_;
  Seen seen_;
  std::set<ClusterId> others_;
  absl::flat_hash_map<const Host*, Checked> checked_;
};
}  // namespace holdfast::sim
