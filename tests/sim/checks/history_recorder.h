#pragma once
#include <cstdint>
#include <map>
#include <vector>

#include "tests/sim/checks/ledger.h"
#include "tests/sim/cluster.h"

namespace holdfast::sim {
// The keys in a member's store at its newest revision.
std::vector<Version> KeysOf(Host& host);

// Copies each revision from each member's store, in the turn that applies it. A watch would miss
// the last revisions of a member that dies.
class HistoryRecorder {
 public:
  HistoryRecorder(Cluster& cluster, Ledger& history) : cluster_(cluster), history_(history) {}

  void AfterTurn(Host& host);

 private:
  Cluster& cluster_;
  Ledger& history_;
  std::map<const Host*, std::int64_t> recorded_;
};
}  // namespace holdfast::sim
