#pragma once
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "tests/sim/cluster.h"

namespace holdfast::sim {
// Keeps the loss of data within the fault model: a minority of the voters, until they are repaired.
// That must hold in every membership that is committed or may yet be.
class DataLossBudget {
 public:
  explicit DataLossBudget(Cluster& cluster) : cluster_(cluster) {}

  // Each returns false, and records nothing, if the fault would go beyond the model.

  // The members at these hosts never come back under their ids.
  bool TryLose(const std::vector<std::size_t>& hosts);
  // The member keeps its id. It counts as lost until `found` is true, and it has again synced all
  // that was in its log.
  bool TryDamage(std::size_t host, std::function<bool()> found);
  bool TryRemove(MemberId id);
  void RemovalRefused(MemberId id) { leaving_.erase(leaving_.find(id)); }

  // Whether no member of the cluster lacks data.
  bool Unspent();

 private:
  struct Damage {
    std::size_t host;
    LogIndex held;
    std::function<bool()> found;
  };
  [[nodiscard]] std::set<MemberId> IdsAt(std::size_t host) const;
  void ForgetRepaired();
  bool Tolerates(std::set<MemberId> lost, MemberId leaving);

  Cluster& cluster_;
  std::set<MemberId> lost_;
  std::multimap<MemberId, Damage> damaged_;
  std::multiset<MemberId> leaving_;
};
}  // namespace holdfast::sim
