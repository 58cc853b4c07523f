#include "tests/sim/checks/single_cluster_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/etcd/kv.pb.h"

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
  if (!cluster_.InOtherCluster(host) || !usurpers_.insert(host.cluster_id()).second) return;
  std::size_t founder = 0;
  while (&cluster_.host(founder) != &host) ++founder;
  for (std::size_t member = 0; member < cluster_.size(); ++member) {
    if (!CouldReach(member, founder)) continue;
    return cluster_.scheduler.Violation(fmt::format(
        "m{} founded a second cluster, though m{} of the first could reach it", founder, member));
  }
  cluster_.scheduler.Count("second cluster in a partition");
}

void SingleClusterCheck::CheckUsurpersHaveStopped() {
  etcdserverpb::RangeRequest read;
  read.set_key("k0");
  read.set_serializable(true);
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host(i);
    if (!host.up() || !cluster_.InOtherCluster(host) ||
        !Lists(cluster_.invariants.membership(), host))
      continue;
    const bool served = cluster_.Await(host, Method::kRange, read.SerializeAsString(), 1s).ok();
    if (served && cluster_.InOtherCluster(host)) {
      cluster_.scheduler.Violation(
          fmt::format("m{} serves a second cluster, though the first can reach it", i));
    }
    cluster_.scheduler.Count("second cluster stopped");
  }
}
}  // namespace holdfast::sim
