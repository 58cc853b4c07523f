#include "core/cluster/controllers/leader_placement.h"

#include <tuple>

namespace holdfast {
namespace {
struct Comparison {
  const peer::HealthReport& ours;
  const peer::HealthReport& theirs;
  std::int64_t extra_priority;  // Theirs, less ours.

  // A busy process measures its own delay into every link, and would take that to its successor.
  [[nodiscard]] Duration noise() const { return 4 * Duration(ours.lag()); }
  [[nodiscard]] bool sound() const {
    return theirs.reachable_voters() >= ours.reachable_voters() &&
           !Slower(theirs.sync(), ours.sync(), 4, 100ms);
  }
  static bool Slower(std::int64_t one, std::int64_t other, double factor, Duration margin) {
    return static_cast<double>(one) >
           factor * static_cast<double>(other) + static_cast<double>(margin.count());
  }
};

struct TransferReason {
  std::string_view text;
  Duration lasting;
  bool our_fault;
  bool (*holds)(const Comparison&);
};

// The best voter for which the reason holds, or null.
const MemberInfo* BestTransferee(const ClusterView& cluster, const TransferReason& reason) {
  const auto rank = [&](const MemberInfo& member) {
    const ClusterView::Peer& peer = cluster.peers.at(member.id);
    return std::tuple(!peer.report->penalised(), peer.report->reachable_voters(),
                      member.profile.leader_priority,
                      -(peer.report->min_quorum_rtt() + peer.report->sync()) / 2000, peer.match);
  };
  const MemberInfo* self = cluster.membership.Find(cluster.self);
  const MemberInfo* best = nullptr;
  for (const MemberInfo& member : cluster.membership.members) {
    const ClusterView::Peer& peer = cluster.peers.at(member.id);
    if (self == nullptr || member.learner || !peer.able() || !peer.has_appended) continue;
    const Comparison comparison{
        *cluster.peers.at(cluster.self).report, *peer.report,
        std::int64_t{member.profile.leader_priority} - self->profile.leader_priority};
    if (reason.holds(comparison) && (best == nullptr || rank(member) > rank(*best))) best = &member;
  }
  return best;
}
}  // namespace

std::optional<LeaderPlacement::Transfer> LeaderPlacement::Tick(const ClusterView& cluster) {
  static constexpr std::array<TransferReason, kReasons> kTable{{
      {"this member is stopping or cannot serve", 0s, false,
       [](const Comparison& c) { return c.ours.unfit_to_lead(); }},
      {"its disk is much quicker", 500ms, true,
       [](const Comparison& c) {
         return c.sound() &&
                Comparison::Slower(c.ours.sync(), c.theirs.sync(), 4, 100ms + c.noise());
       }},
      {"our links are losing or delaying packets", 100ms, true,
       [](const Comparison& c) {
         return c.sound() && !c.theirs.penalised() &&
                Comparison::Slower(c.ours.recent_quorum_rtt() - c.ours.min_quorum_rtt(),
                                   c.theirs.recent_quorum_rtt(), 2, 25ms + c.noise());
       }},
      {"it reaches members that we do not", 3s, true,
       [](const Comparison& c) {
         return c.sound() && c.theirs.reachable_voters() > c.ours.reachable_voters();
       }},
      {"it has a higher leader priority", 2s, false,
       [](const Comparison& c) { return c.theirs.steady() && c.sound() && c.extra_priority > 0; }},
      {"it has a quicker majority", 15s, false,
       [](const Comparison& c) {
         return c.theirs.steady() && c.sound() && c.extra_priority == 0 &&
                Comparison::Slower(c.ours.min_quorum_rtt(), c.theirs.min_quorum_rtt(), 1.4,
                                   2ms + c.noise());
       }},
  }};
  for (std::size_t i = 0; i < kReasons; ++i) {
    const TransferReason& reason = kTable[i];
    const MemberInfo* best = BestTransferee(cluster, reason);
    if (best == nullptr) {
      since_[i].reset();
      continue;
    }
    // Its report is half a round trip old, and may be about to get as bad as this member's.
    const Duration lasting = reason.lasting == 0s ? 0s : reason.lasting + 2 * cluster.round_trip;
    const Instant since = since_[i].value_or(cluster.now);
    since_[i] = since;
    if (cluster.now - since >= lasting) return Transfer{best->id, reason.text, reason.our_fault};
  }
  return std::nullopt;
}
}  // namespace holdfast
