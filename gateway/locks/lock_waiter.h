#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "gateway/locks/lock_election_service.h"
#include "gateway/rpc/service_client.h"

namespace holdfast::gateway {
// Puts one key in a lock's queue, and waits until it is the oldest or removes it again.
//
// Calls with the same lease share a key, perhaps from different nodes. One of them may have been
// told that it holds the lock, so a caller that leaves deletes the key only if it is not the
// oldest. Leaving just as the lock is acquired is then the same as losing the answer: the lock is
// held until it is unlocked or its lease ends.
class LockWaiter {
 public:
  // The waiter calls `retire`, which must destroy it, once it has nothing left to do.
  LockWaiter(const Backend& backend, LockQueue::Index& queues, const CallInfo& caller,
             LockSpec spec, std::function<void(const Result<AcquiredLock>&)> done,
             std::function<void()> retire);

  void Start(JoinLimit& limit);
  // Leaves the queue, because the caller has gone.
  void Abandon();

 private:
  using TxnAnswer = Result<etcdserverpb::TxnResponse>;

  void GrantLease();
  void Enqueue();
  void OnEnqueued(const TxnAnswer& answer);
  // Sets `older_` if another key holds the lock.
  void FindOlder(std::function<void(const Status&)> then);
  void Await(std::vector<QueuedKey> others);
  void Confirm();
  void OnKeyLost();
  void Renew(std::function<void(const Status&)> then);
  void KeepRenewing();
  // Sets the next renewal for a third of the TTL after `start`.
  void RenewAfter(Instant start);
  void Succeed(const etcdserverpb::ResponseHeader& header);
  void Fail(const Error& error);
  void Withdraw();
  void OnOldest();
  void FindKey();
  void OnWithdrawn(const Status& status);
  void Report(const Result<AcquiredLock>& outcome);

  const Backend& backend_;
  LockQueue::Index& queues_;
  const CallInfo caller_;
  LockSpec spec_;
  std::function<void(const Result<AcquiredLock>&)> done_;  // Null once called or abandoned.
  std::function<void()> retire_;
  JoinLimit::Slot joining_;
  ServiceClient service_;
  std::shared_ptr<LockQueue::Place> place_;
  std::optional<QueuedKey> older_;  // A key that has been seen ahead of this one.
  ServiceClient renewal_;
  Timer timer_;  // Fires to give up the wait, and later to retry the withdrawal.
  Timer renewal_timer_;
  Instant lease_sent_;  // When the last grant or renewal that succeeded was sent.
  AcquiredLock lock_;
  std::optional<Error> failure_;
  bool own_lease_ = false;  // The waiter granted the lease, so no other call knows of it.
  bool adopted_ = false;    // Another call made the key.
  bool writing_ = false;    // A write is in flight, and cleaning up needs its outcome.
  bool withdrawing_ = false;
  bool waited_ = false;
  int attempts_ = 0;
};
}  // namespace holdfast::gateway
