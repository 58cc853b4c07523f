#pragma once
#include <set>

#include "tests/sim/cluster.h"

namespace holdfast::sim {
// A cluster exists once. A second may be founded only where no member of the first can reach the
// founder, and must stop serving once they can.
class SingleClusterCheck {
 public:
  explicit SingleClusterCheck(Cluster& cluster) : cluster_(cluster) {}

  void AfterTurn(Host& host);
  // For when the network has long been healthy. It runs the scheduler.
  void CheckDuplicatesHaveStopped();

 private:
  [[nodiscard]] bool CouldReach(std::size_t member, std::size_t founder) const;
  [[nodiscard]] bool MeetsFirstCluster(ClusterId second) const;

  Cluster& cluster_;
  std::set<ClusterId> duplicates_;
};
}  // namespace holdfast::sim
