#pragma once
#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <map>
#include <vector>

#include "core/base/ids.h"
#include "tests/sim/host.h"

namespace holdfast::sim {
// Raft's safety properties (figure 3 of its paper), checked after every turn of every member.
class Invariants {
 public:
  explicit Invariants(Scheduler& scheduler) : scheduler_(scheduler) {}

  void Check(Host& host);
  // For when the hosts go on to form another cluster.
  void Forget() {
    leaders_.clear();
    committed_.clear();
    digests_.clear();
  }

  // The host that won each term so far.
  [[nodiscard]] const std::map<Term, const Host*>& leaders() const { return leaders_; }

  // Off for runs that damage a replica's state on purpose.
  bool compare_digests = true;
  // Off once a clock has jumped, which may shorten a lease.
  bool clocks_true = true;

 private:
  struct Committed {
    Term term;
    std::uint64_t checksum = 0;
    Term seen_in;  // It was committed in this term or before.
  };
  struct Checked {
    std::uint64_t process = 0;
    LogIndex index;
  };
  void CheckLeader(const Host& host, const Context& context);
  void CheckCommitted(const Host& host, const Context& context);

  Scheduler& scheduler_;
  std::map<Term, const Host*> leaders_;
  absl::btree_map<LogIndex, Committed> committed_;
  absl::flat_hash_map<std::uint64_t, std::uint64_t> digests_;  // By log index.
  absl::flat_hash_map<const Host*, Checked> checked_;
};
}  // namespace holdfast::sim
