#pragma once
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "tests/sim/checks/history_recorder.h"
#include "tests/sim/checks/linearizability.h"
#include "tests/sim/cluster.h"
#include "tests/sim/workload/admin_clients.h"
#include "tests/sim/workload/auth_clients.h"
#include "tests/sim/workload/clients.h"
#include "tests/sim/workload/kv_requests.h"
#include "tests/sim/workload/lease_clients.h"
#include "tests/sim/workload/watcher.h"

namespace holdfast::sim {
// The clients of one cluster. They write, read, watch, hold leases and locks, and compact, at
// random, and all that they see is checked at the end. Their keys are those from "k0" up to "k;".
// Others may write other keys, but under "k" never the same value twice.
class Workload {
 public:
  struct Options {
    Duration interval = 10ms;  // Between two requests, on average.
    Duration timeout = 3s;
    std::size_t value_bytes = 40;
    bool puts_only = false;
    bool transactions = true;  // Multi-key and nested ones, and range deletes.
    bool past_reads = true;
    bool locks = true;
    bool admin = false;  // Member lists and backups.
    // From EnableAuth. The tenant then writes up to its quota, and unauthorized callers try all.
    std::optional<TenantAccount> tenant;
    // What the cluster holds already. By default, the keys of the member that has the most.
    std::optional<Ledger> history;
    // Where a request goes. By default, to any member.
    std::function<Service&()> entrance;
  };

  // The cluster must not run again once this is gone.
  Workload(Cluster& cluster, Options options);
  ~Workload();

  // Stops, and checks that the cluster recovers and that all answers were right. Call it once the
  // faults are over. What it finds goes to the scheduler as a violation.
  void Finish();
  // Stops at once, and checks the answers alone. For a cluster that is about to be destroyed.
  void Abandon();

  [[nodiscard]] const std::vector<Operation>& operations() const { return clients_.operations(); }
  [[nodiscard]] const Ledger& ledger() const { return history_; }
  [[nodiscard]] const Backup* last_backup() const;

 private:
  void SendNext();
  void SendKv(KvRequests& requests, const CredentialsPtr& caller);
  void Compact();
  void MaintainWatchers();
  void CheckRecovery();
  void Report(const Problem& problem);

  Cluster& cluster_;
  Random& random_;
  Options options_;
  Ledger history_;
  KvRules rules_;
  HistoryRecorder recorder_{cluster_, history_};
  Clients clients_{cluster_, history_, options_.timeout, options_.entrance};
  KvRequests requests_{random_, history_, clients_, "k", options_.value_bytes};
  KvRequests tenant_requests_{random_, history_, clients_, rules_.quota.prefix,
                              options_.value_bytes};
  LeaseClients leases_{cluster_, clients_};
  std::optional<UnauthorizedClients> unauthorized_;
  std::optional<AdminClients> admin_;
  std::deque<Watcher> watchers_;
};
}  // namespace holdfast::sim
