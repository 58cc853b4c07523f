#include "core/cluster/conf_change.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/api/errors.h"
#include "core/cluster/profile.h"
#include "core/peer/peer_urls.h"

namespace holdfast {
namespace {
// Every member begins with no vote, so that adding one never costs the quorum (thesis, 4.2.1).
Status AddLearner(MemberInfo member, Membership& next) {
  if (member.id == kNoMember || next.Find(member.id) != nullptr || next.WasRemoved(member.id)) {
    return errors::kMemberExists;
  }
  if (member.peer_urls.empty()) return errors::kBadMemberUrls;
  if (FindByUrls(next, member.peer_urls) != nullptr) return errors::kPeerUrlExists;
  if (next.members.size() - next.voters() >= Membership::kMaxLearners)
    return errors::kTooManyLearners;
  const auto joining =
      static_cast<std::size_t>(std::ranges::count(next.members, true, &MemberInfo::joining));
  if (member.joining && next.voters() + joining >= Membership::kMaxVoters) {
    return Error(Code::kFailedPrecondition,
                 "a cluster has at most nine voters: add it as a learner");
  }
  member.learner = true;
  next.Put(std::move(member));
  return {};
}

Status AdmitJoiner(const ClusterView& cluster, const MemberOptions& options,
                   const peer::ConfChange& change, Membership& next) {
  const MemberInfo* listed = FindByUrls(next, ToList(change.peer_urls()));
  if (listed == nullptr && !change.may_join()) {
    return Error(Code::kFailedPrecondition,
                 "no member has this peer URL: add it first, with `holdfast member add`");
  }
  MemberInfo member = listed != nullptr ? *listed : MemberInfo();
  member.profile = FromMessage(change.profile());
  if (member.profile.feature_level < next.feature_level) {
    return Error(Code::kFailedPrecondition,
                 TooOld(next.feature_level, member.profile.feature_level));
  }
  if (listed == nullptr) {
    // Two members may ask on behalf of one joiner, under different ids.
    if (std::ranges::count(next.members, change.directory(), &MemberInfo::data_dir_id) > 0)
      return {};
    member.id = MemberId{change.id()};
    member.peer_urls = ToList(change.peer_urls());
    member.data_dir_id = change.directory();
    member.standby = true;
    return AddLearner(std::move(member), next);
  }
  const std::uint64_t old_directory = std::exchange(member.data_dir_id, change.directory());
  if (old_directory == 0 || old_directory == member.data_dir_id) {
    next.Put(std::move(member));
    return {};
  }
  // It has lost its data and, with that, its votes. So the old id goes, and it starts afresh.
  if (!change.may_join() && !listed->profile.name.empty() &&
      listed->profile.name != member.profile.name) {
    return Error(Code::kFailedPrecondition,
                 fmt::format("its peer URL is that of the member {}. To replace that member, use "
                             "its --name, or remove it and add this one. To found another cluster, "
                             "use another --initial-cluster-token",
                             Quoted(listed->profile.name)));
  }
  if (cluster.peers.at(member.id).up()) {
    return errors::kUnhealthy.Because("a member with this peer URL is still running");
  }
  next.Remove(member.id);
  HOLDFAST_TRY(CheckMajority(cluster, next));
  member.id = MemberId{change.id()};
  member.standby = member.standby || (change.may_join() && options.voters != 0);
  member.joining = !member.standby && (member.joining || !member.learner);
  return AddLearner(std::move(member), next);
}
}  // namespace

Status CheckMajority(const ClusterView& cluster, const Membership& next) {
  const auto answering = std::ranges::count_if(next.members, [&](const MemberInfo& member) {
    return !member.learner && cluster.peers.at(member.id).answering;
  });
  if (next.voters() == 0) return errors::kNotEnoughStarted.Because("it is the last voter");
  if (std::cmp_less(answering, next.quorum()))
    return errors::kUnhealthy.Because("the voters that are up would not be a majority afterwards");
  return {};
}

Result<Membership> NextMembership(const ClusterView& cluster, const MemberOptions& options,
                                  const peer::ConfChange& change) {
  Membership next = cluster.membership;
  MemberInfo member;
  member.id = MemberId{change.id()};
  if (change.kind() == peer::ConfChange::ADD) {
    member.peer_urls = ToList(change.peer_urls());
    member.joining = !change.learner();
    HOLDFAST_TRY(AddLearner(std::move(member), next));
    return next;
  }
  if (change.kind() == peer::ConfChange::ADMIT) {
    HOLDFAST_TRY(AdmitJoiner(cluster, options, change, next));
    return next;
  }
  if (next.Find(member.id) == nullptr) return errors::kMemberNotFound;
  member = *next.Find(member.id);
  switch (change.kind()) {
    case peer::ConfChange::REMOVE:
      next.Remove(member.id);
      if (!member.learner) HOLDFAST_TRY(CheckMajority(cluster, next));
      return next;
    case peer::ConfChange::PROMOTE:
      if (!member.learner) return errors::kNotLearner;
      if (!cluster.peers.at(member.id).able() || !cluster.peers.at(member.id).has_committed)
        return errors::kLearnerNotReady;
      if (next.voters() >= Membership::kMaxVoters) {
        return Error(Code::kFailedPrecondition, "a cluster has at most nine voters");
      }
      member.learner = member.standby = member.joining = false;
      break;
    case peer::ConfChange::SET_PEER_URLS:
      member.peer_urls = ToList(change.peer_urls());
      // An operator may not give a member another's URL. A member that reports its own URL, and so
      // sets `directory`, may: it listens there, so the other member's entry is out of date.
      if (change.directory() == 0 && FindByUrls(next, member.peer_urls, member.id) != nullptr)
        return errors::kPeerUrlExists;
      break;
    case peer::ConfChange::SET_PROFILE:
      member.profile = FromMessage(change.profile());
      break;
    default:
      return errors::kNotCapable.Because("the leader runs a version that lacks this change");
  }
  next.Put(std::move(member));
  return next;
}
}  // namespace holdfast
