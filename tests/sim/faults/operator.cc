#include "tests/sim/faults/operator.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "tests/sim/workload/clients.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

Host& Operator::AnyMember() {
  const std::size_t first = random_.Below(cluster_.size());
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host((first + i) % cluster_.size());
    if (host.view() && !cluster_.InOtherCluster(host)) return host;
  }
  return cluster_.host(first);
}

// With the flags that `holdfast member add` prints.
void Operator::PointAtCluster(Host& host) {
  host.options.existing_cluster = true;
  host.options.initial_cluster = {{host.options.name, host.options.peer_urls}};
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    const Host& other = cluster_.host(i);
    if (&other != &host && Lists(cluster_.invariants.membership(), other))
      host.options.initial_cluster.push_back({other.options.name, other.options.peer_urls});
  }
}

Host& Operator::AddMember(bool learner) {
  Host& asked = AnyMember();
  Host& newcomer = cluster_.AddHost();
  newcomer.options.max_feature_level = kFeatureLevel;
  if (newcomer.options.voters != 0)
    newcomer.options.zone = std::string(1, static_cast<char>('a' + random_.Below(3)));
  cluster_.scheduler.Trace("the operator adds " + newcomer.options.name);
  if (newcomer.options.self_managed()) {
    newcomer.options.initial_cluster.clear();
    newcomer.options.existing_cluster = false;
    newcomer.options.join = "balancer:2380";
    return newcomer;
  }
  PointAtCluster(newcomer);
  pb::MemberAddRequest request;
  request.add_peerurls(newcomer.url());
  request.set_islearner(learner);
  cluster_.Ask(asked, Method::kMemberAdd, request.SerializeAsString(), 10s, [](const auto&) {});
  return newcomer;
}

void Operator::RemoveMember(MemberId id) {
  if (!budget_.TryRemove(id)) return;
  cluster_.scheduler.Trace(fmt::format("the operator removes {:x}", Raw(id)));
  pb::MemberRemoveRequest request;
  request.set_id(Raw(id));
  cluster_.Ask(AnyMember(), Method::kMemberRemove, request.SerializeAsString(), 10s,
               [this, id](const Result<std::string>& answer) {
                 if (!answer.ok() && Refused(answer.error())) budget_.RemovalRefused(id);
               });
}

void Operator::Promote(MemberId id) {
  pb::MemberPromoteRequest request;
  request.set_id(Raw(id));
  cluster_.Ask(AnyMember(), Method::kMemberPromote, request.SerializeAsString(), 10s,
               [this](const Result<std::string>& answer) {
                 if (answer.ok()) cluster_.scheduler.Count("learner promoted");
               });
}

void Operator::MoveLeader(std::size_t to) {
  const std::optional<std::size_t> leader = cluster_.leader();
  if (!leader || *leader == to || !cluster_.host(to).view()) return;
  pb::MoveLeaderRequest request;
  request.set_targetid(Raw(cluster_.host(to).view()->id));
  cluster_.Ask(cluster_.host(*leader), Method::kMoveLeader, request.SerializeAsString(), 3s,
               [this](const Result<std::string>& answer) {
                 if (answer.ok()) cluster_.scheduler.Count("leader moved");
               });
}

bool Operator::IsMember(const std::string& url) const {
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    const Host& host = cluster_.host(i);
    if (host.url() == url && host.view() && cluster_.invariants.membership().Find(host.view()->id))
      return true;
  }
  return false;
}

bool Operator::Intervene(Host& host) {
  const auto act = [&](std::string_view deed) {
    cluster_.scheduler.Trace(fmt::format("the operator {}: {}", deed, host.options.name));
    cluster_.scheduler.Count(deed);
    host.Kill();
    return true;
  };
  const Membership& membership = cluster_.invariants.membership();
  if (cluster_.InOtherCluster(host)) {
    host.Wipe();
    host.options.bootstrap = false;
    if (host.options.join.empty()) PointAtCluster(host);
    return act("empties a member of a second cluster");
  }
  if (host.options.max_feature_level < kFeatureLevel) {
    host.options.max_feature_level = kFeatureLevel;
    return act("finishes an upgrade");
  }
  if (!host.up()) return false;
  if (const std::optional<Host::View> member = host.view()) {
    const std::vector<MemberInfo>& known = member->raft.log().membership().members;
    if (!membership.WasRemoved(member->id) || std::ranges::any_of(known, [&](const auto& other) {
          return IsMember(other.peer_urls.front());
        })) {
      return false;
    }
    host.retired = true;
    return act("stops a removed member that knows nobody to tell it so");
  }
  // The cluster calls at the address of a member that it lists, and any other host must call it.
  if (Lists(membership, host) || !host.options.join.empty() ||
      std::ranges::any_of(host.options.initial_cluster, [&](const Founder& contact) {
        return IsMember(contact.peer_urls.front());
      })) {
    return false;
  }
  PointAtCluster(host);
  return act("gives new contacts to a host whose own are all gone");
}

bool Operator::Intervene() {
  bool acted = false;
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (!cluster_.host(i).retired) acted |= Intervene(cluster_.host(i));
  }
  return acted;
}
}  // namespace holdfast::sim
