#include "tests/sim/checks/single_cluster_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/etcd/kv.pb.h"
#include "tests/sim/member_inspector.h"

namespace holdfast::sim {
// All along, since the founder was started.
bool SingleClusterCheck::CouldReach(std::size_t member, std::size_t founder) const {
  const Host& from = cluster_.host(member);
  const Host& to = cluster_.host(founder);
  return from.view() && !cluster_.InOtherCluster(from) &&
         Lists(from.view()->raft.log().membership(), to) &&
         std::max({from.running_since(), to.running_since(),
                   cluster_.network.last_fault(member, founder)}) <= to.started();
}

void SingleClusterCheck::AfterTurn(Host& host) {
  if (!cluster_.InOtherCluster(host) || !duplicates_.insert(host.cluster_id()).second) return;
  std::size_t founder = 0;
  while (&cluster_.host(founder) != &host) ++founder;
  for (std::size_t member = 0; member < cluster_.size(); ++member) {
    if (!CouldReach(member, founder)) continue;
    return cluster_.scheduler.Violation(fmt::format(
        "m{} founded a second cluster, though m{} of the first could reach it", founder, member));
  }
  cluster_.scheduler.Count("second cluster in a partition");
}

// Only a cluster that was founded empty, where the first has no member and by no shared name, is
// nothing to it.
bool SingleClusterCheck::MeetsFirstCluster(ClusterId second) const {
  const Membership& first = cluster_.invariants.membership();
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host(i);
    if (!host.up() || host.cluster_id() != second) continue;
    if (Lists(first, host)) return true;
    if (!host.view()) continue;
    const Membership& predecessor = MemberInspector(host.member()).identity().predecessor;
    for (const MemberInfo& member : first.members) {
      const Host* other = cluster_.HostOf(member.id);
      if (other == nullptr) continue;
      if (Lists(predecessor, *other) ||
          (!host.options.join.empty() && host.options.join == other->options.join))
        return true;
    }
  }
  return false;
}

void SingleClusterCheck::CheckDuplicatesHaveStopped() {
  etcdserverpb::RangeRequest read;
  read.set_key("k0");
  read.set_serializable(true);
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host(i);
    if (!host.up() || !cluster_.InOtherCluster(host) || !MeetsFirstCluster(host.cluster_id()))
      continue;
    // The join name is tried every 5 s, and leads to any host.
    if (!Lists(cluster_.invariants.membership(), host))
      cluster_.scheduler.RunUntil([&] { return !host.view(); }, 3min);
    const bool served = cluster_.Await(host, Method::kRange, read.SerializeAsString(), 1s).ok();
    if (served && cluster_.InOtherCluster(host)) {
      cluster_.scheduler.Violation(
          fmt::format("m{} serves a second cluster, though the first can reach it", i));
    }
    cluster_.scheduler.Count("second cluster stopped");
  }
}
}  // namespace holdfast::sim
