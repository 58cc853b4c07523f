#include "core/cluster/autopilot.h"

#include <fmt/core.h>

#include <algorithm>

namespace holdfast {
namespace {
constexpr std::size_t kLeastVoters = 3;

Membership WithVote(Membership membership, MemberInfo member, bool vote) {
  member.learner = member.standby = !vote;
  member.joining = false;
  membership.Put(std::move(member));
  return membership;
}

std::size_t WantedVoters(const Context& context) {
  if (context.options.voters != 0) return context.options.voters;
  const std::optional<Membership> founders = Membership::Decode(context.charter.founders());
  return std::max(kLeastVoters, founders ? founders->voters() : 0);
}
}  // namespace

Autopilot::Autopilot(const Context& context, const FailureDetector& links)
    : context_(context), links_(links), wanted_(WantedVoters(context)) {}

bool Autopilot::CaughtUp(MemberId id) const {
  if (id == context_.self()) return false;  // A leader whose own demotion is not yet committed.
  const raft::Raft& raft = context_.raft;
  const raft::Progress& progress = raft.leading()->followers.at(id);
  const FailureDetector::Link* link = links_.Up(id);
  return link != nullptr && !link->condition.unable() && !progress.probing &&
         progress.match >= std::max(raft.log().base(), raft.log().membership_index()) &&
         raft.log().BytesBetween(progress.match, raft.committed()) < raft::Raft::kMaxAppendBytes;
}

bool Autopilot::Dead(const MemberInfo& member) const {
  const Duration timeout = context_.options.dead_member_timeout;
  const auto it = links_.all().find(member.id);
  // One that was added by hand, and has never started, is the operator's to remove.
  if (timeout == 0s || it == links_.all().end() || it->second.up || member.directory == 0)
    return false;
  if (context_.now - std::max(it->second.changed, watching_since_) < timeout) return false;
  // If anybody still hears it, the fault is in a link.
  return std::ranges::all_of(links_.all(), [&](const auto& item) {
    return !item.second.up ||
           std::ranges::count(item.second.condition.silent(), Raw(member.id)) > 0;
  });
}

std::size_t Autopilot::VotersIn(const std::string& zone) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(context_.membership().members, [&](const MemberInfo& member) {
        return !member.learner && member.profile.zone == zone && !Dead(member);
      }));
}

std::optional<Autopilot::Move> Autopilot::Promotion() const {
  const Membership& membership = context_.membership();
  if (membership.voters() >= Membership::kMaxVoters) return std::nullopt;
  const MemberInfo* best = nullptr;
  std::size_t living = 0;
  std::size_t most_in_a_zone = 0;
  for (const MemberInfo& member : membership.members) {
    if (member.joining && CaughtUp(member.id)) {
      return Move{WithVote(membership, member, true),
                  context_.NameOf(member.id) + " has caught up, and gets its vote"};
    }
    if (!member.learner && !Dead(member)) {
      ++living;
      most_in_a_zone = std::max(most_in_a_zone, VotersIn(member.profile.zone));
    }
    if (member.standby && CaughtUp(member.id) &&
        (best == nullptr || VotersIn(member.profile.zone) < VotersIn(best->profile.zone))) {
      best = &member;
    }
  }
  if (best == nullptr) return std::nullopt;
  // A swap between zones passes through one voter too many, so it waits until all are up.
  const bool spreads = living == context_.options.voters && links_.reach() == membership.voters() &&
                       !best->profile.zone.empty() &&
                       VotersIn(best->profile.zone) + 1 < most_in_a_zone;
  if (living >= wanted_ && !spreads) return std::nullopt;
  return Move{
      WithVote(membership, *best, true),
      fmt::format("standby {} gets a vote, {}", context_.NameOf(best->id),
                  spreads ? "to spread the voters over zones" : "as the cluster is short of one")};
}

std::optional<Autopilot::Move> Autopilot::Removal() const {
  // Many that fall silent together are more likely cut off than dead, so they go one at a time.
  if (context_.now - last_removal_ < context_.options.dead_member_timeout) return std::nullopt;
  const Membership& membership = context_.membership();
  const MemberInfo* chosen = nullptr;
  for (const MemberInfo& member : membership.members) {
    // Down to the last few, a dead voter stays until it is replaced: it may yet come back.
    const bool spare = member.learner || membership.voters() > std::min(wanted_, kLeastVoters);
    if (spare && Dead(member) && (chosen == nullptr || chosen->learner)) chosen = &member;
  }
  if (chosen == nullptr) return std::nullopt;
  Move move{membership,
            "removing " + context_.NameOf(chosen->id) +
                ", which has been silent for --dead-member-timeout",
            true};
  move.next.Remove(chosen->id);
  return move;
}

std::optional<Autopilot::Move> Autopilot::Demotion() const {
  const Membership& membership = context_.membership();
  if (context_.options.voters == 0 || membership.voters() <= context_.options.voters)
    return std::nullopt;
  const auto need = [&](const MemberInfo& member) {
    const bool up = member.id == context_.self() || links_.Up(member.id) != nullptr;
    return std::tuple(up, -static_cast<int>(VotersIn(member.profile.zone)),
                      member.id == context_.self(), member.profile.leader_priority);
  };
  const MemberInfo* least = nullptr;
  for (const MemberInfo& member : membership.members) {
    if (!member.learner && (least == nullptr || need(member) < need(*least))) least = &member;
  }
  return Move{WithVote(membership, *least, false),
              context_.NameOf(least->id) + " becomes a standby, as the cluster has voters enough"};
}

std::optional<Autopilot::Move> Autopilot::Upgrade() const {
  Membership next = context_.membership();
  std::uint32_t level = context_.options.max_feature_level;
  for (const MemberInfo& member : next.members) {
    if (member.id == context_.self() || member.directory == 0) continue;
    // Its word of this moment too, as it may have been rolled back since it published its profile.
    const FailureDetector::Link* link = links_.Up(member.id);
    level = std::min({level, member.profile.feature_level,
                      link != nullptr ? link->condition.feature_level() : 0});
  }
  if (level <= next.feature_level) return std::nullopt;
  next.feature_level = level;
  return Move{std::move(next),
              fmt::format("every member is ready, so the feature level rises to {}", level)};
}

std::optional<Autopilot::Move> Autopilot::Review() {
  const raft::Leader* leader = context_.raft.leading();
  if (leader == nullptr) return std::nullopt;
  watching_since_ = std::max(watching_since_, leader->since);
  if (auto move = Promotion()) return move;
  if (auto move = Removal()) return move;
  if (auto move = Demotion()) return move;
  return Upgrade();
}

void Autopilot::NoteMade(const Move& move) {
  if (move.removal) last_removal_ = context_.now;
}
}  // namespace holdfast
