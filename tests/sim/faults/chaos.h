#pragma once
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "tests/sim/checks/single_cluster_check.h"
#include "tests/sim/cluster.h"
#include "tests/sim/faults/data_loss_budget.h"
#include "tests/sim/faults/operator.h"

namespace holdfast::sim {
// Injects faults at random: crashes with torn writes, partitions, loss, pauses, bad disks, clock
// jumps, wrong applies, lost data, and an operator's changes and mistakes.
class Chaos {
 public:
  // Begins at once. The cluster must not run again once this is gone. With `second_clusters` it
  // also makes the mistakes that can found another cluster on the same hosts.
  explicit Chaos(Cluster& cluster, bool second_clusters = false);

  // Before Stop. Ends every fault, but leaves only a bare majority up, which must elect a leader.
  void CheckBareMajority();
  // Ends every fault, gives the cluster time to recover, and lets the operator mend what it cannot.
  void Stop();
  // After Stop.
  void Resume();
  // Injects no more, and leaves everything as it is.
  void Abandon() { stopped_ = abandoned_ = true; }

 private:
  using Fault = void (Chaos::*)(std::size_t victim);
  struct DirectoryCopy {
    FakeDisk disk;
    MemberId id;
    LogIndex last;
  };

  void InjectNext();
  std::size_t Victim();
  void Restart(std::size_t index);
  void RestartLater(std::size_t index);
  void Isolate(const std::vector<std::size_t>& hosts);
  // Heals, and injects nothing else for that long. For faults whose promise has conditions.
  void HealFor(Duration time);
  [[nodiscard]] bool AllRunning() const;
  [[nodiscard]] bool AtRest() const;
  void CountDataLoss(std::string_view kind);

  void Crash(std::size_t victim);
  void CrashAll(std::size_t victim);
  void Terminate(std::size_t victim);
  void Pause(std::size_t victim);
  void JumpClock(std::size_t victim);
  void Partition(std::size_t victim);
  void DegradeLinks(std::size_t victim);
  void Heal(std::size_t victim);
  void BreakDisk(std::size_t victim);
  void StallCommits(std::size_t victim);
  void CorruptMemory(std::size_t victim);
  void Rot(std::size_t victim);
  void Wipe(std::size_t victim);
  void WipeFounders(std::size_t victim);
  void RollBackDirectory(std::size_t victim);
  void ForceNewCluster(std::size_t victim);
  void ForceRemovedMember(std::size_t victim);
  void ChangeMembers(std::size_t victim);
  void MoveLeader(std::size_t victim);
  void Upgrade(std::size_t victim);

  Cluster& cluster_;
  Scheduler& scheduler_;
  Random& random_;
  DataLossBudget budget_{cluster_};
  Operator operator_{cluster_, budget_};
  SingleClusterCheck single_cluster_{cluster_};
  std::vector<Fault> faults_;
  std::map<std::size_t, DirectoryCopy> copies_;  // By host.
  // By host: whether the latest rot in its identity file or its WAL has gone.
  std::map<std::size_t, std::function<bool()>> rot_gone_;
  Duration pace_;
  Instant next_fault_;
  Instant corruption_found_by_;
  bool second_clusters_;
  bool stopped_ = false;
  bool abandoned_ = false;
};
}  // namespace holdfast::sim
