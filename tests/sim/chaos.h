#pragma once
#include <optional>
#include <vector>

#include "tests/sim/cluster.h"

namespace holdfast::sim {
// Faults at random: crashes with torn writes, partitions, loss, pauses, bad disks, clock jumps,
// rot, wrong applies, wipes and membership changes. It never takes the data of more than a minority
// at once.
class Chaos {
 public:
  // Begins at once. The cluster must not run again once this is gone.
  explicit Chaos(Cluster& cluster);

  // Ends every fault, and starts every host that still has a place.
  void Stop();

 private:
  struct Fault {
    std::uint64_t weight;
    void (Chaos::*inject)(std::size_t victim);
  };
  void Beat();
  std::size_t Victim();
  void Revive(std::size_t index);
  void ReviveLater(std::size_t index);
  [[nodiscard]] bool MayLoseData() const;
  bool MayRemove();
  [[nodiscard]] bool AtRest() const;

  void Crash(std::size_t victim);
  void CrashAll(std::size_t victim);
  void Terminate(std::size_t victim);
  void Pause(std::size_t victim);
  void JumpClock(std::size_t victim);
  void Partition(std::size_t victim);
  void Degrade(std::size_t victim);
  void Heal(std::size_t victim);
  void SpoilDisk(std::size_t victim);
  void Rot(std::size_t victim);
  void Diverge(std::size_t victim);
  void Wipe(std::size_t victim);
  void ChangeMembers(std::size_t victim);
  void MoveLeader(std::size_t victim);

  Cluster& cluster_;
  Random& random_;
  std::vector<Fault> faults_;
  Duration pace_;
  int changes_ = 0;         // Of membership, under way.
  Instant calm_until_;      // No more data is taken until then.
  bool data_lost_ = false;  // By one member, which may not be whole again yet.
  bool stopped_ = false;
};

// One whole run: a cluster, a workload and faults, all drawn from the seed. Returns what went
// wrong, with the trace that led there; nothing if all was well.
std::optional<std::string> RunChaos(std::uint64_t seed);
}  // namespace holdfast::sim
