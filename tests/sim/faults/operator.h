#pragma once
#include <cstddef>

#include "tests/sim/cluster.h"
#include "tests/sim/faults/data_loss_budget.h"

namespace holdfast::sim {
// What a person does to a cluster. Nothing else in a run changes a host's flags.
class Operator {
 public:
  Operator(Cluster& cluster, DataLossBudget& budget)
      : cluster_(cluster), random_(cluster.scheduler.random), budget_(budget) {}

  // Gives a new host its flags, and asks for its place unless it joins by itself. It does not
  // start the host.
  Host& AddMember(bool learner);
  void RemoveMember(MemberId id);
  void Promote(MemberId id);
  void MoveLeader(std::size_t to);

  // Mends what no member can, once the faults have long been over. Returns whether it did anything.
  bool Intervene();

 private:
  Host& AnyMember();
  [[nodiscard]] bool IsMember(const std::string& url) const;
  void PointAtCluster(Host& host);
  bool Intervene(Host& host);

  Cluster& cluster_;
  Random& random_;
  DataLossBudget& budget_;
};
}  // namespace holdfast::sim
