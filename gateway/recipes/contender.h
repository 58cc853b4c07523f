#pragma once
#include <functional>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "gateway/recipes/recipes.h"
#include "gateway/subcall.h"

namespace holdfast::gateway {
// Takes one Bid to the front of its queue, or out of it again.
//
// Calls with the same lease share a key, perhaps from different nodes. One of them may have been
// told that it won, so a caller that leaves takes the key along only if it is not at the front.
// Leaving just as one wins is then the same as losing the answer: the lock is held until it is
// unlocked or its lease ends.
class Contender {
 public:
  // `retire` destroys it, once it has nothing left to do.
  Contender(const Backend& backend, const CallInfo& caller, Bid bid,
            std::function<void(const Result<Win>&)> done, std::function<void()> retire);

  void Start();
  // The caller has gone.
  void Abandon();

 private:
  using TxnAnswer = Result<etcdserverpb::TxnResponse>;

  void GrantLease();
  void Enqueue();
  void OnEnqueued(const TxnAnswer& answer);
  void Check();
  void OnChecked(const TxnAnswer& answer);
  void Await(const std::string& ahead, std::int64_t revision);
  void Renew(std::function<void(const Status&)> then);
  void KeepRenewing();
  void Succeed(const etcdserverpb::ResponseHeader& header);
  void Fail(const Error& error);
  void Withdraw();
  void FindKey();
  void OnWithdrawn(const Status& status);
  void Report(const Result<Win>& outcome);

  Bid bid_;
  std::function<void(const Result<Win>&)> done_;  // Null once it has run or the caller has gone.
  std::function<void()> retire_;
  Subcall step_;
  Subcall watch_;
  Subcall renewal_;
  Timer timer_;  // To give up, and later to retry the withdrawal.
  Timer renewal_timer_;
  Instant lease_sent_;  // When the last grant or renewal that succeeded was sent.
  Win win_;
  std::optional<Error> failure_;
  bool own_lease_ = false;  // Granted here, so nobody else knows of it.
  bool adopted_ = false;    // Another call made the key.
  bool writing_ = false;    // `step_` holds a write, whose outcome the cleaning up needs.
  bool withdrawing_ = false;
  bool waited_ = false;
  int attempts_ = 0;
};
}  // namespace holdfast::gateway
