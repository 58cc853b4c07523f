#include "gateway/locks/lock_waiter.h"

#include <algorithm>

#include "core/api/lease_ttl.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
// If every attempt fails, the key is deleted when its lease ends.
constexpr int kWithdrawAttempts = 120;
constexpr Duration kWithdrawPause = 500ms;

// The key that a transaction's range at `index` found, or null.
const mvccpb::KeyValue* FoundKey(const pb::TxnResponse& txn, int index) {
  if (index >= txn.responses_size()) return nullptr;
  const pb::RangeResponse& range = txn.responses(index).response_range();
  return range.kvs().empty() ? nullptr : &range.kvs(0);
}

bool IsTransient(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded ||
         error.code == Code::kResourceExhausted;
}
}  // namespace

LockWaiter::LockWaiter(const Backend& backend, LockQueue::Index& queues, const CallInfo& caller,
                       LockSpec spec, std::function<void(const Result<AcquiredLock>&)> done,
                       std::function<void()> retire)
    : backend_(backend),
      queues_(queues),
      caller_(caller),
      spec_(std::move(spec)),
      done_(std::move(done)),
      retire_(std::move(retire)),
      service_(backend, caller),
      renewal_(backend, caller),
      timer_(backend.loop, [this] { withdrawing_ ? Withdraw() : Fail(kStillHeld); }),
      renewal_timer_(backend.loop, [this] { KeepRenewing(); }) {}

void LockWaiter::Start(JoinLimit& limit) {
  writing_ = true;
  limit.Enter(*caller_.credentials, [this](JoinLimit::Slot slot) {
    if (!done_) return retire_();
    joining_ = std::move(slot);
    spec_.lease == kNoLease ? GrantLease() : Enqueue();
  });
}

void LockWaiter::Abandon() {
  if (std::exchange(done_, nullptr) && !writing_) Withdraw();
}

void LockWaiter::GrantLease() {
  pb::LeaseGrantRequest request;
  request.set_ttl(spec_.ttl);
  lease_sent_ = Now();
  writing_ = true;
  service_.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request, [this](const auto& answer) {
    if (!answer.ok()) {
      Report(answer.error());
      return retire_();
    }
    spec_.lease = LeaseId{answer->id()};
    spec_.ttl = answer->ttl();
    own_lease_ = true;
    done_ ? Enqueue() : Withdraw();
  });
}

void LockWaiter::Enqueue() {
  lock_.lease = spec_.lease;
  lock_.key = QueueKey(spec_.name, spec_.lease);
  lock_.created = Revision();
  pb::TxnRequest txn;
  CompareCreated(txn, lock_.key, 0);
  AddPut(*txn.mutable_success(), lock_.key, spec_.value.value_or(""), Raw(spec_.lease));
  AddRange(*txn.mutable_failure(), lock_.key);
  for (pb::RequestOp* op : {txn.add_success(), txn.add_failure()}) {
    // Two keys show whether there is any other, at a cost that does not grow with the queue.
    pb::RangeRequest& some = *op->mutable_request_range();
    SetQueueRange(some, spec_.name);
    some.set_limit(2);
    some.set_keys_only(true);
  }
  writing_ = true;
  service_.Ask<pb::TxnResponse>(Method::kTxn, txn,
                                [this](const TxnAnswer& answer) { OnEnqueued(answer); });
}

void LockWaiter::OnEnqueued(const TxnAnswer& answer) {
  writing_ = false;
  joining_.reset();
  if (!answer.ok()) return Fail(answer.error());
  if (FoundKey(*answer, 1) == nullptr) return Fail(ServiceClient::Unreadable());
  const mvccpb::KeyValue* const old = FoundKey(*answer, 0);
  adopted_ = old != nullptr;
  lock_.created = Revision(adopted_ ? old->create_revision() : answer->header().revision());
  lock_.queued_header = answer->header().SerializeAsString();
  if (!done_) return Withdraw();
  if (adopted_ && old->lease() != Raw(spec_.lease)) {
    Report(kLockKeyLost.Because("the lock's key is in use with another lease"));
    return retire_();
  }
  std::vector<QueuedKey> others;
  for (const mvccpb::KeyValue& kv : answer->responses(1).response_range().kvs()) {
    if (kv.key() != lock_.key) others.push_back(QueuedKey::Of(kv));
    const bool counts = !spec_.lock_keys_only || IsLockKey(spec_.name, kv);
    if (counts && kv.create_revision() < Raw(lock_.created)) older_ = QueuedKey::Of(kv);
  }
  if (!adopted_ || spec_.value.value_or(old->value()) == old->value()) {
    return others.empty() ? Succeed(answer->header()) : Await(std::move(others));
  }
  pb::TxnRequest txn;
  CompareCreated(txn, lock_.key, Raw(lock_.created));
  AddPut(*txn.mutable_success(), lock_.key, spec_.value.value_or(""), Raw(spec_.lease));
  service_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this, others](const TxnAnswer& changed) {
    if (!changed.ok()) return Fail(changed.error());
    lock_.queued_header = changed->header().SerializeAsString();
    others.empty() ? Confirm() : Await(others);
  });
}

void LockWaiter::FindOlder(std::function<void(const Status&)> then) {
  FindHolder(service_, spec_.name, [this, then = std::move(then)](const FoundHolder& holder) {
    if (!holder.ok()) return then(holder.error());
    if (*holder && (*holder)->create_revision() < Raw(lock_.created)) {
      older_ = QueuedKey::Of(**holder);
    }
    then({});
  });
}

void LockWaiter::Await(std::vector<QueuedKey> others) {
  // The keys that it has seen may all be of no account.
  if (spec_.lock_keys_only && !older_) {
    return FindOlder([this](const Status& status) {
      if (!status.ok()) return Fail(status.error());
      older_ ? Await({*older_}) : Confirm();
    });
  }
  if (older_ && Now() >= spec_.give_up) return Fail(kStillHeld);
  if (own_lease_ && !std::exchange(waited_, true)) RenewAfter(lease_sent_);
  timer_.Set(spec_.give_up);
  place_ = LockQueue::Join(backend_, queues_, caller_, spec_.name, spec_.lock_keys_only,
                           {Raw(lock_.created), lock_.key}, std::move(others),
                           [this](const Result<LockQueue::Outcome>& outcome) {
                             if (!outcome.ok()) return Fail(outcome.error());
                             *outcome == LockQueue::Outcome::kOldest ? Confirm() : OnKeyLost();
                           });
}

// No key is ahead of this one, and none can be again. So it has the lock if it is still there.
void LockWaiter::Confirm() {
  timer_.Set(kNever);
  pb::TxnRequest txn;
  CompareCreated(txn, lock_.key, Raw(lock_.created));
  AddRange(*txn.mutable_success(), lock_.key).set_count_only(true);  // This makes it linearizable.
  service_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this](const TxnAnswer& answer) {
    if (!answer.ok()) return Fail(answer.error());
    answer->succeeded() ? Succeed(answer->header()) : OnKeyLost();
  });
}

// The call that made the key may have deleted it on leaving, so it is put again. If the lease has
// ended, the put fails.
void LockWaiter::OnKeyLost() {
  timer_.Set(kNever);
  older_.reset();
  adopted_ ? Enqueue() : Fail(kLockKeyLost.Because("its lease ended, or its key was deleted"));
}

void LockWaiter::Renew(std::function<void(const Status&)> then) {
  renewal_timer_.Set(kNever);
  pb::LeaseKeepAliveRequest request;
  request.set_id(Raw(spec_.lease));
  const auto done = [this, sent = Now(), then = std::move(then)](const auto& answer) {
    if (!answer.ok()) return then(answer.error());
    if (answer->ttl() <= 0) return then(kLockKeyLost.Because("its lease ended"));
    spec_.ttl = answer->ttl();  // A late answer may state less than the lease was granted for.
    lease_sent_ = sent;
    then({});
  };
  renewal_.Ask<pb::LeaseKeepAliveResponse>(Method::kLeaseKeepAlive, request, done);
}

// A failure needs no handling here: if the lease ends, the queue sees the key deleted.
void LockWaiter::KeepRenewing() {
  Renew([this](const Status&) { RenewAfter(Now()); });
}

void LockWaiter::RenewAfter(Instant start) {
  renewal_timer_.Set(start + std::max<std::int64_t>(spec_.ttl, 1) * Duration(1s) / 3);
}

void LockWaiter::Succeed(const pb::ResponseHeader& header) {
  lock_.acquired_header = header.SerializeAsString();
  const auto finish = [this](const Status& status) {
    if (!status.ok()) return Fail(status.error());
    Report(lock_);
    retire_();
  };
  // The holder counts the TTL from this answer, so a lease that was granted here must be fresh.
  if (own_lease_ && Now() - lease_sent_ > kLeaseGrace) return Renew(finish);
  finish({});
}

void LockWaiter::Fail(const Error& error) {
  // A refused write made no key. Otherwise the caller is told once the key is deleted, so that its
  // next call finds a clean queue, unless the cluster is unavailable and the delete may take long.
  if (lock_.created == Revision() && !own_lease_ && !IsTransient(error)) {
    Report(error);
    return retire_();
  }
  if (IsTransient(error)) Report(error);
  failure_ = error;
  Withdraw();
}

void LockWaiter::Withdraw() {
  withdrawing_ = writing_ = true;
  if (const auto place = std::move(place_)) older_ = place->Older();
  renewal_.Cancel();
  renewal_timer_.Set(kNever);
  timer_.Set(kNever);
  if (own_lease_) {
    return service_.Revoke(Raw(spec_.lease), [this](const Status& status) { OnWithdrawn(status); });
  }
  if (lock_.created == Revision()) return FindKey();
  // No compare can tell a lock's keys from the others.
  if (spec_.lock_keys_only && !older_) {
    return FindOlder([this](const Status& status) {
      if (!status.ok()) return OnWithdrawn(status);
      older_ ? Withdraw() : OnOldest();
    });
  }
  pb::TxnRequest txn;
  // Showing that one older key is still there spares the store a scan of the queue.
  const std::optional<QueuedKey> older = std::exchange(older_, std::nullopt);
  if (older) {
    CompareCreated(txn, older->key, older->created);
  } else {
    pb::Compare& none_older = *txn.add_compare();
    SetQueueRange(none_older, spec_.name);
    none_older.set_target(pb::Compare::CREATE);
    none_older.set_result(pb::Compare::GREATER);
    none_older.set_create_revision(Raw(lock_.created) - 1);
  }
  pb::TxnRequest& removal = *(older ? txn.add_success() : txn.add_failure())->mutable_request_txn();
  CompareCreated(removal, lock_.key, Raw(lock_.created));
  removal.add_success()->mutable_request_delete_range()->set_key(lock_.key);
  service_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this, older](const TxnAnswer& answer) {
    if (answer.ok() && older) return answer->succeeded() ? OnWithdrawn({}) : Withdraw();
    if (answer.ok() && answer->succeeded()) return OnOldest();
    OnWithdrawn(answer.ok() ? Status() : answer.error());
  });
}

// The key was not deleted, as none is older. If that came about just as the wait ran out, the
// caller must be told that it holds the lock.
void LockWaiter::OnOldest() {
  if (!done_ || failure_ != kStillHeld) return OnWithdrawn({});
  withdrawing_ = writing_ = false;
  failure_.reset();
  Confirm();
}

// Reads the key, to learn whether a put with an unknown outcome made it.
void LockWaiter::FindKey() {
  service_.Ask<pb::RangeResponse>(Method::kRange, ForKeys(lock_.key), [this](const auto& answer) {
    if (!answer.ok()) return OnWithdrawn(answer.error());
    if (answer->kvs().empty()) return OnWithdrawn({});
    lock_.created = Revision(answer->kvs(0).create_revision());
    Withdraw();
  });
}

void LockWaiter::OnWithdrawn(const Status& status) {
  if (failure_) Report(*failure_);
  if (status.ok() || !IsTransient(status.error()) || ++attempts_ == kWithdrawAttempts)
    return retire_();
  timer_.Set(Now() + kWithdrawPause);
}

void LockWaiter::Report(const Result<AcquiredLock>& outcome) {
  if (const auto done = std::exchange(done_, nullptr)) done(outcome);
}
}  // namespace holdfast::gateway
