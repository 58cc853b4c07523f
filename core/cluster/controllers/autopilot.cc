#include "core/cluster/controllers/autopilot.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/cluster/conf_change.h"

namespace holdfast {
namespace {
constexpr std::size_t kLeastVoters = 3;

Membership WithVote(Membership membership, MemberInfo member, bool vote) {
  member.learner = member.standby = !vote;
  member.joining = false;
  membership.Put(std::move(member));
  return membership;
}
}  // namespace

Autopilot::Autopilot(const MemberOptions& options, std::size_t founders)
    : options_(options),
      wanted_voters_(options.voters != 0 ? options.voters : std::max(kLeastVoters, founders)) {}

bool Autopilot::Dead(const ClusterView& cluster, const MemberInfo& member) const {
  const ClusterView::Peer& peer = cluster.peers.at(member.id);
  const Duration timeout = options_.dead_member_timeout;
  // One that was added by hand, and has never started, is the operator's to remove.
  if (timeout == 0s || peer.up() || peer.changed == kNever || member.data_dir_id == 0) return false;
  // A new leader has seen no silence yet.
  if (cluster.now - std::max(peer.changed, cluster.active_since) < timeout) return false;
  // If anybody still hears it, the fault is in a link.
  return std::ranges::all_of(cluster.peers, [&](const auto& item) {
    const auto& [id, other] = item;
    return id == cluster.self || !other.up() ||
           std::ranges::count(other.report->silent(), Raw(member.id)) > 0;
  });
}

std::size_t Autopilot::VotersIn(const ClusterView& cluster, const std::string& zone) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(cluster.membership.members, [&](const MemberInfo& member) {
        return !member.learner && member.profile.zone == zone && !Dead(cluster, member);
      }));
}

std::optional<Autopilot::Change> Autopilot::Promotion(const ClusterView& cluster) const {
  const Membership& membership = cluster.membership;
  if (membership.voters() >= Membership::kMaxVoters) return std::nullopt;
  const auto in_zone_of = [&](const MemberInfo& member) {
    return VotersIn(cluster, member.profile.zone);
  };
  const MemberInfo* best = nullptr;
  std::size_t living = 0;
  std::size_t up = 0;
  std::size_t most_in_a_zone = 0;
  for (const MemberInfo& member : membership.members) {
    const ClusterView::Peer& peer = cluster.peers.at(member.id);
    const bool ready = peer.able() && peer.has_committed;
    if (member.joining && ready) {
      return Change{WithVote(membership, member, true),
                    membership.NameOf(member.id) + " has caught up, and gets its vote"};
    }
    if (!member.learner && !Dead(cluster, member)) {
      ++living;
      up += peer.up() ? 1 : 0;
      most_in_a_zone = std::max(most_in_a_zone, in_zone_of(member));
    }
    if (member.standby && ready && (best == nullptr || in_zone_of(member) < in_zone_of(*best)))
      best = &member;
  }
  if (best == nullptr) return std::nullopt;
  // A swap between zones passes through one voter too many, so it waits until all are up.
  const bool spreads = living == options_.voters && up == membership.voters() &&
                       !best->profile.zone.empty() && in_zone_of(*best) + 1 < most_in_a_zone;
  if (living >= wanted_voters_ && !spreads) return std::nullopt;
  return Change{
      WithVote(membership, *best, true),
      fmt::format("standby {} gets a vote, {}", membership.NameOf(best->id),
                  spreads ? "to spread the voters over zones" : "as the cluster is short of one")};
}

std::optional<Autopilot::Change> Autopilot::Removal(const ClusterView& cluster) const {
  // Many that fall silent together are more likely cut off than dead, so they go one at a time.
  if (cluster.now - last_removal_ < options_.dead_member_timeout) return std::nullopt;
  const Membership& membership = cluster.membership;
  const MemberInfo* chosen = nullptr;
  for (const MemberInfo& member : membership.members) {
    // Down to the last few, a dead voter stays until it is replaced: it may yet come back.
    const bool spare =
        member.learner || membership.voters() > std::min(wanted_voters_, kLeastVoters);
    if (spare && Dead(cluster, member) && (chosen == nullptr || chosen->learner)) chosen = &member;
  }
  if (chosen == nullptr) return std::nullopt;
  Change change{membership,
                "removing " + membership.NameOf(chosen->id) +
                    ", which has been silent for --dead-member-timeout",
                true};
  change.next.Remove(chosen->id);
  return change;
}

std::optional<Autopilot::Change> Autopilot::Demotion(const ClusterView& cluster) const {
  const Membership& membership = cluster.membership;
  if (options_.voters == 0 || membership.voters() <= options_.voters) return std::nullopt;
  const auto need = [&](const MemberInfo& member) {
    return std::tuple(cluster.peers.at(member.id).up(),
                      -static_cast<int>(VotersIn(cluster, member.profile.zone)),
                      member.id == cluster.self, member.profile.leader_priority);
  };
  const MemberInfo* least = nullptr;
  for (const MemberInfo& member : membership.members) {
    if (!member.learner && (least == nullptr || need(member) < need(*least))) least = &member;
  }
  return Change{
      WithVote(membership, *least, false),
      membership.NameOf(least->id) + " becomes a standby, as the cluster has voters enough"};
}

std::optional<Autopilot::Change> Autopilot::Upgrade(const ClusterView& cluster) const {
  std::uint32_t level = options_.max_feature_level;
  for (const MemberInfo& member : cluster.membership.members) {
    if (member.id == cluster.self || member.data_dir_id == 0) continue;
    // Its latest report counts too, as it may have been rolled back since it published its profile.
    const ClusterView::Peer& peer = cluster.peers.at(member.id);
    level = std::min(
        {level, member.profile.feature_level, peer.up() ? peer.report->feature_level() : 0});
  }
  if (level <= cluster.membership.feature_level) return std::nullopt;
  Change change{cluster.membership,
                fmt::format("every member is ready, so the feature level rises to {}", level)};
  change.next.feature_level = level;
  return change;
}

std::optional<Autopilot::Change> Autopilot::Tick(const ClusterView& cluster) {
  std::optional<Change> change = Promotion(cluster);
  if (!change) change = Removal(cluster);
  if (!change) change = Demotion(cluster);
  if (!change) change = Upgrade(cluster);
  if (!change || !CheckMajority(cluster, change->next).ok()) return std::nullopt;
  if (change->removal) last_removal_ = cluster.now;
  return change;
}
}  // namespace holdfast
