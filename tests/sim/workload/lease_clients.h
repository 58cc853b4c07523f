#pragma once
#include <cstdint>
#include <functional>
#include <string>

#include "tests/sim/checks/lease_check.h"
#include "tests/sim/workload/clients.h"

namespace holdfast::sim {
// Clients that hold keys on leases, or contend for one lock by etcd's recipe.
class LeaseClients {
 public:
  LeaseClients(Cluster& cluster, Clients& clients)
      : cluster_(cluster),
        random_(cluster.scheduler.random),
        clients_(clients),
        last_lease_(cluster.scheduler.now().time_since_epoch().count()) {}

  // Puts the key, and perhaps a second, on a new lease. That is renewed a few times, and then
  // revoked or left to expire.
  void HoldKey(const std::string& key);
  // Waits for the lock, writes under its fencing token for a while, and releases or abandons it.
  void TakeLock();

  // With the cluster's stalls and clock jumps so far.
  [[nodiscard]] LeaseCheck Record() const;

 private:
  void Grant(std::function<void(std::int64_t lease)> then);
  void Renew(std::int64_t lease, std::uint64_t times);
  void Revoke(std::int64_t lease);
  void NoteGone(std::int64_t lease);
  void SubmitOnLease(etcdserverpb::TxnRequest txn, std::int64_t lease, Clients::Done done);
  void AwaitLock(std::int64_t lease, int tries);
  void UseLock(std::size_t holding, std::uint64_t writes);

  Cluster& cluster_;
  Random& random_;
  Clients& clients_;
  LeaseCheck record_;
  std::int64_t last_lease_;  // From the time, to be above those that a restore brings back.
};
}  // namespace holdfast::sim
