#include "core/cluster/cluster_controller.h"

#include <fmt/core.h>

#include "core/cluster/conf_change.h"

namespace holdfast {
void ClusterController::Tick() {
  if (raft_.leading() == nullptr || raft_.leading()->transferee != kNoMember) {
    placement_ = {};
    return;
  }
  const ClusterView cluster = ViewOf(raft_, peers_, health_);
  if (const auto transfer = placement_.Tick(cluster)) {
    events_.Announce(event::kHandover, LogLevel::kInfo,
                     fmt::format("handing the leadership to {}: {}",
                                 cluster.membership.NameOf(transfer->to), transfer->why));
    if (transfer->our_fault) health_.Penalise();
    node_.TransferLeadership(transfer->to);
  }
  Flush();  // What was asked for comes first.
  if (!raft_.may_change_membership()) return;
  if (const auto change = autopilot_.Tick(cluster)) {
    events_.Announce(change->removal ? event::kRemoval : event::kMembership, LogLevel::kInfo,
                     change->why);
    node_.AppendConfChange({}, change->next);
  }
}

void ClusterController::Flush() {
  while (const auto queued = node_.TakeConfChange()) {
    const Result<Membership> next =
        NextMembership(ViewOf(raft_, peers_, health_), options_, queued->change);
    if (next.ok()) {
      Announce(queued->change, *next);
      node_.AppendConfChange(queued->origin, *next);
    } else {
      node_.RejectConfChange(*queued, next.error());
    }
  }
}

void ClusterController::Announce(const peer::ConfChange& change, const Membership& next) {
  const MemberId id{change.id()};
  const std::string name = raft_.membership().NameOf(id);
  const std::string url = change.peer_urls().empty() ? "" : Quoted(change.peer_urls(0));
  const auto say = [&](std::string_view kind, const std::string& text) {
    events_.Announce(kind, LogLevel::kInfo, text);
  };
  switch (change.kind()) {
    case peer::ConfChange::ADD:
      return say(event::kJoin, fmt::format("adding {} at {} as a {}, as asked", name, url,
                                           change.learner() ? "learner" : "voter"));
    case peer::ConfChange::ADMIT: {
      if (next == raft_.membership()) return;
      const char* how = next.Find(id) == nullptr ? "takes the place that was added for it"
                        : next.members.size() > raft_.membership().members.size()
                            ? "joins as a standby"
                            : "has lost its data, and joins under a new id";
      return say(event::kJoin,
                 fmt::format("{} at {} {}", Quoted(change.profile().name()), url, how));
    }
    case peer::ConfChange::REMOVE:
      return say(event::kRemoval, "removing " + name + ", as asked");
    case peer::ConfChange::PROMOTE:
      return say(event::kMembership, name + " gets a vote, as asked");
    case peer::ConfChange::SET_PEER_URLS:
      return say(event::kMembership, name + " moves to " + url);
    default:
      return;
  }
}
}  // namespace holdfast
