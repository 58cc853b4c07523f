#pragma once
#include <cstdint>
#include <map>
#include <utility>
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
  // The revisions of a turn in which a member found its state damaged. It may have answered those
  // before the damage, so one counts from that turn if a sound member has the same changes.
  std::map<std::int64_t, std::pair<std::vector<Version>, Instant>> unconfirmed_;
};
}  // namespace holdfast::sim
