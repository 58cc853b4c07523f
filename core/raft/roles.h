#pragma once
#include <cstdint>
#include <deque>
#include <map>
#include <set>

#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/raft/messages.h"

// The state that a member has only while it is in one role.
namespace holdfast::raft {
struct Follower {
  MemberId leader{};
  // When it last heard the leader, or else began to wait for one.
  Instant heard;
  // It has cause to think that there is no leader, and does not wait out the timeout.
  bool leader_suspected = false;
  // When it first refused a candidate for its log, if that was since `heard`.
  Instant refused;
  // Up to here its log is known to be the leader's, and the leader has been told of `acked`.
  LogIndex match_index;
  LogIndex acked;
  std::uint64_t round = 0;
  bool ack_due = false;
  bool vote_due = false;  // Its vote is sent once it is on disk.

  // For early commits: how far the leader allows them, and what each voter has synced of its log.
  LogIndex announced;
  std::map<MemberId, LogIndex> synced;

  // For quorum reads: the latest that it asked for, the latest that each voter has answered, and
  // the leader's answers that are not yet confirmed or not yet committed.
  std::uint64_t last_read_id = 0;
  std::map<MemberId, std::uint64_t> answered;
  std::deque<ReadIndexResponse> reads;
};

struct Candidate {
  bool pre_vote = true;
  Instant deadline;  // For the whole attempt.
  Instant next_ask;
  Instant hold_until;
  std::set<MemberId> votes;
};

// A leader's view of one follower.
struct Progress {
  LogIndex match;  // Its disk holds our entries up to here.
  LogIndex next;   // The next to send.
  // Where sending last began. What lies between this, or `match`, and `next` is in flight.
  LogIndex sent_after;
  // Where the logs agree is unknown, so only empty appends are sent until one fits.
  bool probing = true;
  bool snapshotting = false;  // Probes are bound to fail until it has arrived.
  Instant next_probe;
  LogIndex told_committed;
  LogIndex told_synced;
  LogIndex most_sent;                // It can hold no later entry of this term.
  LogIndex awaited_commit;           // Its own callers wait until it knows that this is committed.
  bool outside_last_quorum = false;  // The latest commit did not need it.
  Instant last_sent;
  Instant last_commit_update;   // An append with no entries, only to tell of a commit.
  Instant held_until = kNever;  // Something waits to be sent until then, or an acknowledgement.
  std::uint64_t incarnation = 0;
  LogIndex earlier_runs_end;  // Its other incarnations can have held no more than this.
  std::uint64_t round = 0;
  Instant heard;
  // Set once it has been removed. It is served until then, so that it learns of that.
  Instant forget_at = kNever;
};

struct PendingRead {
  MemberId asker{};
  std::uint64_t id = 0;
  std::uint64_t round = 0;  // Sent after the request came.
  LogIndex index;           // No member had committed more when the request came.
};

struct Leader {
  std::map<MemberId, Progress> followers;
  LogIndex term_start_index;  // The entry that opened this term.
  LogIndex announced;         // Followers may have committed up to here, without its knowing.
  // When it won the election, or last woke from a long pause. The replicated clock then read
  // `clock_base`.
  ClusterTime clock_base;
  Instant active_since;
  // Since then, entries have waited and none has committed. It is kNever while none waits.
  Instant uncommitted_since = kNever;
  std::uint64_t round = 0;
  Instant last_round;
  bool last_round_partial = false;
  Instant next_heartbeat;
  std::deque<PendingRead> reads;
  MemberId transferee{};
  Instant transfer_deadline;
  Instant next_timeout_now;
};
}  // namespace holdfast::raft
