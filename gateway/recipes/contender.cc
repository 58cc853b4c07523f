#include "gateway/recipes/contender.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/key_range.h"
#include "core/api/lease_ttl.h"
#include "core/base/text.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
// After that the key goes with its lease.
constexpr int kWithdrawAttempts = 120;
constexpr Duration kWithdrawPause = 500ms;

template <typename Ranged>
void CoverQueue(Ranged& request, std::string_view name) {
  const KeyRange range = KeyRange::WithPrefix(std::string(name) + "/");
  request.set_key(range.begin);
  request.set_range_end(range.WireEnd());
}

pb::RangeRequest OneByAge(std::string_view name, pb::RangeRequest::SortOrder order) {
  pb::RangeRequest request;
  CoverQueue(request, name);
  request.set_sort_target(pb::RangeRequest::CREATE);
  request.set_sort_order(order);
  request.set_limit(1);
  return request;
}

// The key that a transaction's range at `index` found, or null.
const mvccpb::KeyValue* Found(const pb::TxnResponse& txn, int index) {
  if (index >= txn.responses_size()) return nullptr;
  const pb::RangeResponse& range = txn.responses(index).response_range();
  return range.kvs().empty() ? nullptr : &range.kvs(0);
}

pb::WatchRequest WatchForDelete(const std::string& key, std::int64_t from) {
  pb::WatchRequest request = CreateWatch(key, {}, from);
  request.mutable_create_request()->add_filters(pb::WatchCreateRequest::NOPUT);
  return request;
}

bool MayPassLater(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded ||
         error.code == Code::kResourceExhausted;
}
}  // namespace

std::string QueueKey(std::string_view name, LeaseId lease) {
  std::string key = std::string(name) + "/";
  AppendInteger(key, Raw(lease), 16);
  return key;
}

pb::RangeRequest FrontRequest(std::string_view name) {
  return OneByAge(name, pb::RangeRequest::ASCEND);
}

Contender::Contender(const Backend& backend, const CallInfo& caller, Bid bid,
                     std::function<void(const Result<Win>&)> done, std::function<void()> retire)
    : bid_(std::move(bid)),
      done_(std::move(done)),
      retire_(std::move(retire)),
      step_(backend, caller),
      watch_(backend, caller),
      renewal_(backend, caller),
      timer_(backend.loop, [this] { withdrawing_ ? Withdraw() : Check(); }),
      renewal_timer_(backend.loop, [this] { KeepRenewing(); }) {}

void Contender::Start() { bid_.lease == kNoLease ? GrantLease() : Enqueue(); }

void Contender::Abandon() {
  if (std::exchange(done_, nullptr) && !writing_) Withdraw();
}

void Contender::GrantLease() {
  pb::LeaseGrantRequest request;
  request.set_ttl(bid_.ttl);
  lease_sent_ = Now();
  writing_ = true;
  step_.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request, [this](const auto& answer) {
    if (!answer.ok()) {
      Report(answer.error());
      return retire_();
    }
    bid_.lease = LeaseId{answer->id()};
    bid_.ttl = answer->ttl();
    own_lease_ = true;
    done_ ? Enqueue() : Withdraw();
  });
}

void Contender::Enqueue() {
  win_.lease = bid_.lease;
  win_.key = QueueKey(bid_.name, bid_.lease);
  win_.created = Revision();
  pb::TxnRequest txn;
  CompareCreated(txn, win_.key, 0);
  AddPut(*txn.mutable_success(), win_.key, bid_.value.value_or(""), Raw(bid_.lease));
  AddRange(*txn.mutable_failure(), win_.key);
  for (pb::RequestOp* op : {txn.add_success(), txn.add_failure()}) {
    *op->mutable_request_range() = OneByAge(bid_.name, pb::RangeRequest::ASCEND);
  }
  writing_ = true;
  step_.Ask<pb::TxnResponse>(Method::kTxn, txn,
                             [this](const TxnAnswer& answer) { OnEnqueued(answer); });
}

void Contender::OnEnqueued(const TxnAnswer& answer) {
  writing_ = false;
  if (!answer.ok()) return Fail(answer.error());
  const mvccpb::KeyValue* const old = Found(*answer, 0);
  const mvccpb::KeyValue* const front = Found(*answer, 1);
  adopted_ = old != nullptr;
  win_.created = Revision(adopted_ ? old->create_revision() : answer->header().revision());
  win_.queued_header = answer->header().SerializeAsString();
  if (!done_) return Withdraw();
  if (adopted_ && old->lease() != Raw(bid_.lease)) {
    Report(kPlaceLost.Because("the lock's key is in use with another lease"));
    return retire_();
  }
  if (!adopted_ || bid_.value.value_or(old->value()) == old->value()) {
    return front != nullptr && front->key() == win_.key ? Succeed(answer->header()) : Check();
  }
  pb::TxnRequest txn;
  CompareCreated(txn, win_.key, Raw(win_.created));
  AddPut(*txn.mutable_success(), win_.key, bid_.value.value_or(""), Raw(bid_.lease));
  step_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this](const TxnAnswer& changed) {
    if (!changed.ok()) return Fail(changed.error());
    win_.queued_header = changed->header().SerializeAsString();
    Check();
  });
}

// One transaction sees both that the key is still there and that none is ahead of it.
void Contender::Check() {
  watch_.Cancel();
  timer_.Set(kNever);
  pb::TxnRequest txn;
  CompareCreated(txn, win_.key, Raw(win_.created));
  pb::RangeRequest& ahead = *txn.add_success()->mutable_request_range();
  ahead = OneByAge(bid_.name, pb::RangeRequest::DESCEND);
  ahead.set_max_create_revision(Raw(win_.created) - 1);
  ahead.set_keys_only(true);
  step_.Ask<pb::TxnResponse>(Method::kTxn, txn,
                             [this](const TxnAnswer& answer) { OnChecked(answer); });
}

void Contender::OnChecked(const TxnAnswer& answer) {
  if (!answer.ok()) return Fail(answer.error());
  // The call that made the key may have taken it along. If the lease has gone, the put will say so.
  if (!answer->succeeded() && adopted_) return Enqueue();
  if (!answer->succeeded())
    return Fail(kPlaceLost.Because("its lease ended, or its key was deleted"));
  if (const mvccpb::KeyValue* ahead = Found(*answer, 0)) {
    return Now() >= bid_.give_up ? Fail(kStillHeld)
                                 : Await(ahead->key(), answer->header().revision());
  }
  Succeed(answer->header());
}

void Contender::Await(const std::string& ahead, std::int64_t revision) {
  if (own_lease_ && !std::exchange(waited_, true)) KeepRenewing();
  timer_.Set(bid_.give_up);
  const auto on_response = [this](const pb::WatchResponse& response) {
    if (response.canceled() || !response.events().empty()) Check();
  };
  watch_.Watch(
      WatchForDelete(ahead, revision + 1), on_response, [this](const Error& error) { Fail(error); },
      nullptr);
  watch_.Send(WatchForDelete(win_.key, revision + 1));
}

void Contender::Renew(std::function<void(const Status&)> then) {
  renewal_timer_.Set(kNever);
  pb::LeaseKeepAliveRequest request;
  request.set_id(Raw(bid_.lease));
  const auto done = [this, sent = Now(), then = std::move(then)](const auto& answer) {
    if (!answer.ok()) return then(answer.error());
    if (answer->ttl() <= 0) return then(kPlaceLost.Because("its lease ended"));
    bid_.ttl = answer->ttl();  // A late answer may state less than the lease was granted for.
    lease_sent_ = sent;
    then({});
  };
  renewal_.Ask<pb::LeaseKeepAliveResponse>(Method::kLeaseKeepAlive, request, done);
}

// A failure needs no handling here: if the lease ends, the watch on the waiter's own key fires.
void Contender::KeepRenewing() {
  Renew([this](const Status&) {
    renewal_timer_.Set(Now() + std::max<std::int64_t>(bid_.ttl, 1) * Duration(1s) / 3);
  });
}

void Contender::Succeed(const pb::ResponseHeader& header) {
  win_.won_header = header.SerializeAsString();
  const auto finish = [this](const Status& status) {
    if (!status.ok()) return Fail(status.error());
    Report(win_);
    retire_();
  };
  // The holder counts the TTL from this answer, so a lease that was granted here must be fresh.
  own_lease_&& Now() - lease_sent_ > kLeaseGrace ? Renew(finish) : finish({});
}

void Contender::Fail(const Error& error) {
  // A refused write made no key. Otherwise the caller hears once the key has gone, so that what it
  // does next finds the queue clean; but not if the cluster is in trouble and that may take long.
  if (win_.created == Revision() && !own_lease_ && !MayPassLater(error)) {
    Report(error);
    return retire_();
  }
  if (MayPassLater(error)) Report(error);
  failure_ = error;
  Withdraw();
}

void Contender::Withdraw() {
  withdrawing_ = writing_ = true;
  watch_.Cancel();
  renewal_.Cancel();
  renewal_timer_.Set(kNever);
  timer_.Set(kNever);
  if (own_lease_) {
    return step_.Revoke(Raw(bid_.lease), [this](const Status& status) { OnWithdrawn(status); });
  }
  if (win_.created == Revision()) return FindKey();
  pb::TxnRequest txn;
  pb::Compare& none_older = *txn.add_compare();
  CoverQueue(none_older, bid_.name);
  none_older.set_target(pb::Compare::CREATE);
  none_older.set_result(pb::Compare::GREATER);
  none_older.set_create_revision(Raw(win_.created) - 1);
  pb::TxnRequest& removal = *txn.add_failure()->mutable_request_txn();
  CompareCreated(removal, win_.key, Raw(win_.created));
  removal.add_success()->mutable_request_delete_range()->set_key(win_.key);
  step_.Ask<pb::TxnResponse>(Method::kTxn, txn, [this](const TxnAnswer& answer) {
    // It reached the front just as it gave up, so the key stays, and the caller must know.
    if (answer.ok() && answer->succeeded() && done_ && failure_ == kStillHeld) {
      withdrawing_ = writing_ = false;
      failure_.reset();
      return Check();
    }
    OnWithdrawn(answer.ok() ? Status() : answer.error());
  });
}

// For a put whose outcome is not known.
void Contender::FindKey() {
  step_.Ask<pb::RangeResponse>(Method::kRange, ForKeys(win_.key), [this](const auto& answer) {
    if (!answer.ok()) return OnWithdrawn(answer.error());
    if (answer->kvs().empty()) return OnWithdrawn({});
    win_.created = Revision(answer->kvs(0).create_revision());
    Withdraw();
  });
}

void Contender::OnWithdrawn(const Status& status) {
  if (failure_) Report(*failure_);
  if (status.ok() || !MayPassLater(status.error()) || ++attempts_ == kWithdrawAttempts)
    return retire_();
  timer_.Set(Now() + kWithdrawPause);
}

void Contender::Report(const Result<Win>& outcome) {
  if (const auto done = std::exchange(done_, nullptr)) done(outcome);
}
}  // namespace holdfast::gateway
