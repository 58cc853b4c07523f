#pragma once
#include <string>

#include "tests/sim/cluster.h"

namespace holdfast::sim {
// A cluster of one member, which shares its clock with the simulated cluster and cannot reach it.
// The cluster must not run again once this is gone.
class Outsider {
 public:
  // Founds an empty cluster, or with a backup restores one, and runs until it serves.
  explicit Outsider(Cluster& cluster, const std::string& backup = "");

  Host& host() { return host_; }

 private:
  FakeNetwork network_;
  Host host_;
};

// What a Snapshot call brings.
Result<std::string> TakeBackup(Cluster& cluster, Service& server);
}  // namespace holdfast::sim
