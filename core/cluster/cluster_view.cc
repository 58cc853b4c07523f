#include "core/cluster/cluster_view.h"

namespace holdfast {
ClusterView ViewOf(const raft::Raft& raft, const FailureDetector& peers,
                   const LocalHealth& health) {
  const RaftLog& log = raft.log();
  ClusterView view{raft.now(),        raft.self(), raft.leading()->active_since,
                   raft.membership(), {},          peers.max_voter_rtt()};
  for (const MemberInfo& member : view.membership.members) {
    ClusterView::Peer& peer = view.peers[member.id];
    if (member.id == view.self) continue;
    if (const auto link = peers.all().find(member.id); link != peers.all().end()) {
      peer.report = link->second.up ? &link->second.health_report : nullptr;
      peer.changed = link->second.changed;
    }
    const raft::Progress& progress = raft.leading()->followers.at(member.id);
    peer.answering = progress.incarnation != 0 && !peers.Refused(member.id) &&
                     view.now - progress.heard < raft.timing().election;
    peer.match = progress.match;
    if (progress.probing || progress.match < log.base()) continue;
    peer.has_committed =
        progress.match >= log.membership_index() &&
        log.BytesBetween(progress.match, raft.committed()) < raft::Raft::kMaxAppendBytes;
    peer.has_appended =
        log.BytesBetween(progress.match, log.last_index()) <= raft::Raft::kMaxInFlightBytes;
  }
  view.peers[view.self] = {.report = &health.health_report(), .answering = true};
  return view;
}
}  // namespace holdfast
