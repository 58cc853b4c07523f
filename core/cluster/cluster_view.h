#pragma once
#include <map>

#include "core/health/local_health.h"

namespace holdfast {
// What the leader knows of its cluster at one instant. The controllers read this and return
// actions, so they are tested with no cluster.
struct ClusterView {
  struct Peer {
    // Its latest report of itself, or null while pings do not get there and back.
    const peer::HealthReport* report = nullptr;
    Instant changed = kNever;  // When that last began or ended.
    bool answering = false;    // It has answered Raft's messages within an election timeout.
    LogIndex match{};
    bool has_committed = false;  // It holds the membership, and nearly all that is committed.
    bool has_appended = false;   // It holds nearly all of the log, so could take over at once.

    [[nodiscard]] bool up() const { return report != nullptr; }
    [[nodiscard]] bool able() const { return up() && !report->unfit_to_lead(); }
  };

  Instant now;
  MemberId self{};
  Instant active_since;
  const Membership& membership;    // The latest, which may not be committed.
  std::map<MemberId, Peer> peers;  // Every member, this one too.
  Duration round_trip{};           // To the farthest voter that is up.
};

// For the leader. The view is good until the next message or change of membership.
ClusterView ViewOf(const raft::Raft& raft, const FailureDetector& peers, const LocalHealth& health);
}  // namespace holdfast
