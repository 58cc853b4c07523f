#include "core/cluster/conf_changer.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/cluster/profile.h"

namespace holdfast {
bool ConfChanger::Enqueue(MemberId proposer, Origin origin, std::string_view change) {
  Queued queued{context_.raft.term(), proposer, origin, {}};
  if (queue_.size() >= kMaxQueued ||
      !queued.change.ParseFromArray(change.data(), static_cast<int>(change.size()))) {
    return false;
  }
  queue_.push_back(std::move(queued));
  return true;
}

Status ConfChanger::CheckMajority(const Membership& next) const {
  const auto reachable =
      static_cast<std::size_t>(std::ranges::count_if(next.members, [&](const MemberInfo& member) {
        if (member.learner) return false;
        if (member.id == context_.self()) return true;
        const raft::Progress& progress = context_.raft.leading()->followers.at(member.id);
        return progress.process != 0 && context_.now - progress.heard < context_.timing.election &&
               !links_.Refused(member.id);
      }));
  if (next.voters() == 0) return errors::kNotEnoughStarted.Because("it is the last voter");
  if (reachable < next.quorum()) {
    return errors::kUnhealthy.Because("the voters that are up would not be a majority afterwards");
  }
  return {};
}

Status ConfChanger::Add(MemberInfo member, Membership& next) const {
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

Status ConfChanger::Admit(const peer::Change& change, Membership& next) const {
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
    // Two members may ask on behalf of one newcomer, under different ids.
    if (std::ranges::count(next.members, change.directory(), &MemberInfo::directory) > 0) return {};
    member.id = MemberId{change.id()};
    member.peer_urls = ToList(change.peer_urls());
    member.directory = change.directory();
    member.standby = true;
    return Add(std::move(member), next);
  }
  const std::uint64_t old_directory = std::exchange(member.directory, change.directory());
  if (old_directory == 0 || old_directory == member.directory) {
    next.Put(std::move(member));
    return {};
  }
  // It has lost its data and, with that, its promises. So the old id goes, and it starts afresh.
  if (!change.may_join() && !listed->profile.name.empty() &&
      listed->profile.name != member.profile.name) {
    return Error(Code::kFailedPrecondition,
                 fmt::format("its peer URL is that of the member {}. To replace that member, use "
                             "its --name, or remove it and add this one. To found another cluster, "
                             "use another --initial-cluster-token",
                             Quoted(listed->profile.name)));
  }
  if (member.id == context_.self() || links_.Up(member.id) != nullptr) {
    return errors::kUnhealthy.Because("a member with this peer URL is still running");
  }
  next.Remove(member.id);
  HOLDFAST_TRY(CheckMajority(next));
  member.id = MemberId{change.id()};
  member.standby = member.standby || (change.may_join() && context_.options.voters != 0);
  member.joining = !member.standby && (member.joining || !member.learner);
  return Add(std::move(member), next);
}

Result<Membership> ConfChanger::Apply(const peer::Change& change) const {
  Membership next = context_.membership();
  MemberInfo member;
  member.id = MemberId{change.id()};
  if (change.kind() == peer::Change::ADD) {
    member.peer_urls = ToList(change.peer_urls());
    member.joining = !change.learner();
    HOLDFAST_TRY(Add(std::move(member), next));
    return next;
  }
  if (change.kind() == peer::Change::ADMIT) {
    HOLDFAST_TRY(Admit(change, next));
    return next;
  }
  if (next.Find(member.id) == nullptr) return errors::kMemberNotFound;
  member = *next.Find(member.id);
  switch (change.kind()) {
    case peer::Change::REMOVE:
      next.Remove(member.id);
      if (!member.learner) HOLDFAST_TRY(CheckMajority(next));
      return next;
    case peer::Change::PROMOTE:
      if (!member.learner) return errors::kNotLearner;
      if (!staffing_.CaughtUp(member.id)) return errors::kLearnerNotReady;
      if (next.voters() >= Membership::kMaxVoters) {
        return Error(Code::kFailedPrecondition, "a cluster has at most nine voters");
      }
      member.learner = member.standby = member.joining = false;
      break;
    case peer::Change::SET_PEER_URLS:
      member.peer_urls = ToList(change.peer_urls());
      // A member's own word that it listens there stands, as whoever is listed there has moved.
      if (change.directory() == 0 && FindByUrls(next, member.peer_urls, member.id) != nullptr)
        return errors::kPeerUrlExists;
      break;
    case peer::Change::SET_PROFILE:
      member.profile = FromMessage(change.profile());
      break;
    default:
      return errors::kNotCapable.Because("the leader runs a version that lacks this change");
  }
  next.Put(std::move(member));
  return next;
}

void ConfChanger::Propose(Origin origin, const Membership& next) {
  context_.raft.Propose(EntryKind::kMembership, origin, SharedBytes(next.Encode()));
}

void ConfChanger::Announce(const peer::Change& change, const Membership& next) {
  const MemberId id{change.id()};
  const std::string name = context_.NameOf(id);
  const std::string url = change.peer_urls().empty() ? "" : Quoted(change.peer_urls(0));
  const auto say = [&](std::string_view kind, const std::string& text) {
    context_.Announce(kind, LogLevel::kInfo, text);
  };
  switch (change.kind()) {
    case peer::Change::ADD:
      return say(event::kJoin, fmt::format("adding {} at {} as a {}, as asked", name, url,
                                           change.learner() ? "learner" : "voter"));
    case peer::Change::ADMIT: {
      if (next == context_.membership()) return;
      const char* how = next.Find(id) == nullptr ? "takes the place that was added for it"
                        : next.members.size() > context_.membership().members.size()
                            ? "joins as a standby"
                            : "has lost its data, and joins under a new id";
      return say(event::kJoin,
                 fmt::format("{} at {} {}", Quoted(change.profile().name()), url, how));
    }
    case peer::Change::REMOVE:
      return say(event::kRemoval, "removing " + name + ", as asked");
    case peer::Change::PROMOTE:
      return say(event::kMembership, name + " gets a vote, as asked");
    case peer::Change::SET_PEER_URLS:
      return say(event::kMembership, name + " moves to " + url);
    default:
      return;
  }
}

void ConfChanger::Review() {
  const std::optional<Autopilot::Move> move = staffing_.Review();
  if (!move || !queue_.empty() || !context_.raft.may_change_membership()) return;
  if (!CheckMajority(move->next).ok()) return;
  context_.Announce(move->removal ? event::kRemoval : event::kMembership, LogLevel::kInfo,
                    move->why);
  staffing_.NoteMade(*move);
  Propose({}, move->next);
}

void ConfChanger::Flush() {
  const raft::Raft& raft = context_.raft;
  std::erase_if(queue_, [&](const Queued& queued) { return queued.term != raft.term(); });
  while (!queue_.empty() && raft.may_change_membership()) {
    const Queued queued = std::move(queue_.front());
    queue_.pop_front();
    const Result<Membership> next = Apply(queued.change);
    if (next.ok()) {
      Announce(queued.change, *next);
      return Propose(queued.origin, *next);
    }
    peer::PeerMessage note;
    peer::Rejection& rejection = *note.mutable_rejection();
    rejection.set_term(Raw(queued.term));
    rejection.set_process(queued.origin.process);
    rejection.set_number(queued.origin.number);
    rejection.set_code(static_cast<std::uint32_t>(next.error().code));
    rejection.set_message(next.error().message);
    rejection.set_detail(next.error().detail);
    context_.post.Send(queued.proposer, note);
  }
}
}  // namespace holdfast
