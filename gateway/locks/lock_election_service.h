#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "core/api/service.h"
#include "core/base/ids.h"
#include "gateway/common/backend.h"
#include "gateway/locks/join_limit.h"
#include "gateway/locks/lock_keys.h"
#include "gateway/locks/lock_queue.h"

// Locks and elections, built from transactions and watches with the caller's own credentials.
//
// Both are a queue of leased keys, NAME/LEASE, in which the oldest key has won. That is the layout
// of etcd's client libraries, so their locks and ours exclude each other.
namespace holdfast::gateway {
// Which lock or election to wait for, and on what terms.
struct LockSpec {
  std::string name;
  LeaseId lease = kNoLease;
  // If `lease` is not set, a lease of this many seconds is granted, and renewed during the wait.
  std::int64_t ttl = 60;
  std::optional<std::string> value;  // If unset, a key that already exists keeps its value.
  Instant give_up = kNever;          // At this time the wait fails with kStillHeld.
  // Whether only the keys that pass IsLockKey count. In etcd's API, every key under the name does.
  bool lock_keys_only = false;
};

// At the revision of `acquired_header`, the key was the oldest in its queue.
struct AcquiredLock {
  std::string key;
  // The key's creation revision. It rises from holder to holder, so it is a fencing token.
  Revision created;
  LeaseId lease = kNoLease;
  std::string queued_header;  // Both headers are encoded ResponseHeaders.
  std::string acquired_header;
};

inline constexpr ErrorKind kStillHeld{Code::kAborted, "holdfast: the lock is held by another"};
inline constexpr ErrorKind kLockKeyLost{Code::kFailedPrecondition, "mutex: session is expired"};

class LockWaiter;

// Adds Lock and Election to a Service, and passes every other call on.
class LockElectionService final : public Service {
 public:
  explicit LockElectionService(const Backend& backend) : backend_(backend) {}

  void Serve(CallPtr call) override;
  // `done` runs from the loop. Dropping the result before then gives up the place in the queue.
  [[nodiscard]] std::shared_ptr<void> Acquire(
      const CallInfo& caller, LockSpec spec, std::function<void(const Result<AcquiredLock>&)> done);
  // Whether no waiter is queued or still removing its key.
  [[nodiscard]] bool idle() const { return waiters_.empty(); }

 private:
  const Backend backend_;
  LockQueue::Index queues_;
  JoinLimit joins_{backend_.loop};
  std::list<std::shared_ptr<LockWaiter>> waiters_;
};
}  // namespace holdfast::gateway
