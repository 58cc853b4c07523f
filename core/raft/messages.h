#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/log_entry.h"
#include "core/base/log_state.h"

// Any of these may be lost, delayed, repeated or reordered.
namespace holdfast::raft {
struct RequestVote {
  // Only asks whether the vote would be given in the next term (thesis, 9.6).
  bool pre_vote = false;
  EntryId last_log;
};

struct RequestVoteResponse {
  bool pre_vote = false;
  bool granted = false;
};

struct AppendEntries {
  EntryId previous;
  LogIndex committed;
  std::vector<LogEntry> entries;
};

struct Heartbeat {
  LogIndex committed;
  LogIndex needed_after;  // Some follower may still need the entries after this.
  ClusterTime clock;
  std::uint64_t round = 0;
};

// A follower's answer to AppendEntries and to Heartbeat. For early commits, the other followers get
// it too.
struct AppendResponse {
  std::uint64_t incarnation = 0;  // Changes when the follower restarts.
  LogIndex synced;                // Up to here its disk holds the leader's entries.
  std::uint64_t round = 0;        // The latest that it heard in this term.
};

struct AppendReject {
  LogIndex previous;  // Of the AppendEntries that did not fit.
  EntryId hint;       // The logs can agree up to here at most.
};

// Asks the receiver to campaign at once (thesis, 3.10).
struct TimeoutNow {};
// The leader has stepped down, so nobody need wait for it to time out.
struct StepDown {};

struct ReadIndexRequest {
  std::uint64_t id = 0;
};

struct ReadIndexResponse {
  std::uint64_t id = 0;
  LogIndex index;
};

// Lets a follower commit up to `synced`, once it knows that a majority holds that much.
struct LeaderSynced {
  std::uint64_t incarnation = 0;
  LogIndex committed;
  LogIndex synced;  // The entries between the two are of this term, and none is a membership.
};

// A follower asks the leader for a read index, and the voters whether the term still stands.
struct QuorumReadRequest {
  std::uint64_t id = 0;
};

struct QuorumReadResponse {
  std::uint64_t id = 0;
  // Both are zero unless it is the leader's. The index may not be committed yet.
  LogIndex index;
  LogIndex committed;
};

struct Message {
  MemberId peer{};  // The receiver on the way out, the sender on the way in. Not encoded.
  Term term;
  // The position of each is its number on the wire.
  std::variant<RequestVote, RequestVoteResponse, AppendEntries, Heartbeat, AppendResponse,
               AppendReject, TimeoutNow, StepDown, ReadIndexRequest, ReadIndexResponse,
               LeaderSynced, QuorumReadRequest, QuorumReadResponse>
      body;
};

void Encode(const Message& message, OutputQueue& out);
// Nothing if it is malformed. Entries share `bytes`.
std::optional<Message> Decode(const SharedBytes& bytes, MemberId sender);
}  // namespace holdfast::raft
