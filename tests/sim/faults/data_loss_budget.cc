#include "tests/sim/faults/data_loss_budget.h"

#include <algorithm>
#include <utility>

namespace holdfast::sim {
std::set<MemberId> DataLossBudget::IdsAt(std::size_t host) const {
  std::set<MemberId> ids;
  for (const Membership* membership : cluster_.invariants.PossibleMemberships()) {
    for (const MemberInfo& member : membership->members) {
      if (member.peer_urls.front() == cluster_.host(host).url()) ids.insert(member.id);
    }
  }
  return ids;
}

void DataLossBudget::ForgetRepaired() {
  std::erase_if(damaged_, [&](const auto& item) {
    const auto& [id, damage] = item;
    const std::optional<Host::View> member = cluster_.host(damage.host).view();
    return member && member->id == id && damage.found() && !member->raft.has_lost_entries() &&
           std::min(member->raft.synced(), member->applied) > damage.held;
  });
}

bool DataLossBudget::Tolerates(std::set<MemberId> lost, MemberId leaving) {
  if (cluster_.invariants.cluster_id() == ClusterId{}) return false;
  ForgetRepaired();
  lost.insert(lost_.begin(), lost_.end());
  for (const auto& [id, damage] : damaged_) lost.insert(id);
  return std::ranges::all_of(cluster_.invariants.PossibleMemberships(), [&](const Membership* of) {
    std::size_t whole = 0;
    std::size_t lacking = 0;
    for (const MemberInfo& member : of->members) {
      // A learner counts against the budget, as the leader may be about to promote it.
      if (lost.contains(member.id)) {
        ++lacking;
      } else if (!member.learner && member.id != leaving && !leaving_.contains(member.id) &&
                 cluster_.invariants.HasHadState(member.id)) {
        ++whole;
      }
    }
    return lacking == 0 || whole > lacking;
  });
}

bool DataLossBudget::TryLose(const std::vector<std::size_t>& hosts) {
  std::set<MemberId> ids;
  for (const std::size_t host : hosts) ids.merge(IdsAt(host));
  if (!Tolerates(ids, kNoMember)) return false;
  lost_.merge(ids);
  return true;
}

bool DataLossBudget::TryDamage(std::size_t host, std::function<bool()> found) {
  const std::optional<Host::View> member = cluster_.host(host).view();
  if (!member || !Tolerates({member->id}, kNoMember)) return false;
  damaged_.emplace(member->id, Damage{host, member->raft.log().last_index(), std::move(found)});
  return true;
}

bool DataLossBudget::TryRemove(MemberId id) {
  if (!Tolerates({}, id)) return false;
  leaving_.insert(id);
  return true;
}

bool DataLossBudget::Unspent() {
  ForgetRepaired();
  return std::ranges::none_of(cluster_.invariants.PossibleMemberships(), [&](const Membership* of) {
    return std::ranges::any_of(of->members, [&](const MemberInfo& member) {
      return lost_.contains(member.id) || damaged_.contains(member.id) ||
             leaving_.contains(member.id);
    });
  });
}
}  // namespace holdfast::sim
