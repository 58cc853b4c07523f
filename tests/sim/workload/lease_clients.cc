#include "tests/sim/workload/lease_clients.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

namespace {
constexpr std::string_view kLockPrefix = "k:lock/";

std::string LockKey(std::int64_t lease) { return fmt::format("{}{}", kLockPrefix, lease); }

void AddPut(pb::TxnRequest& txn, const std::string& key, std::string value, std::int64_t lease) {
  pb::PutRequest& put = *txn.add_success()->mutable_request_put();
  put.set_key(key);
  put.set_value(std::move(value));
  put.set_lease(lease);
}

pb::TxnRequest IfCreatedAt(const std::string& key, std::int64_t revision) {
  pb::TxnRequest txn;
  pb::Compare& compare = *txn.add_compare();
  compare.set_key(key);
  compare.set_target(pb::Compare::CREATE);
  compare.set_create_revision(revision);
  return txn;
}
}  // namespace

void LeaseClients::Grant(std::function<void(std::int64_t)> then) {
  pb::LeaseGrantRequest request;
  request.set_id(++last_lease_);
  request.set_ttl(random_.Percent(70) ? 2 : 3);
  clients_.Ask(
      clients_.Pick(), Method::kLeaseGrant, request.SerializeAsString(),
      [this, sent = cluster_.scheduler.now(), then = std::move(then)](const auto& answer) {
        if (!answer.ok() || clients_.stopped) return;
        const auto response = Parse<pb::LeaseGrantResponse>(*answer);
        record_.leases[response.id()].promises.push_back({sent, sent, response.ttl() * 1s});
        then(response.id());
      });
}

void LeaseClients::NoteGone(std::int64_t lease) {
  Instant& gone = record_.leases[lease].reported_gone;
  gone = std::min(gone, cluster_.scheduler.now());
}

void LeaseClients::Renew(std::int64_t lease, std::uint64_t times) {
  if (times == 0) return;
  // Some renewals come just as the lease runs out.
  clients_.After(random_.Between(100ms, random_.Percent(70) ? 1s : 3s), [this, lease, times] {
    pb::LeaseKeepAliveRequest request;
    request.set_id(lease);
    clients_.Open(
        clients_.Pick(), Method::kLeaseKeepAlive, request.SerializeAsString(),
        [this, lease, sent = cluster_.scheduler.now()](const std::string& message) {
          const std::int64_t ttl = Parse<pb::LeaseKeepAliveResponse>(message).ttl();
          if (ttl <= 0) return NoteGone(lease);
          record_.leases[lease].promises.push_back({sent, cluster_.scheduler.now(), ttl * 1s});
          cluster_.scheduler.Count("lease renewed");
        });
    Renew(lease, times - 1);
  });
}

void LeaseClients::Revoke(std::int64_t lease) {
  record_.leases[lease].revoke_sent = cluster_.scheduler.now();
  pb::LeaseRevokeRequest request;
  request.set_id(lease);
  clients_.Ask(clients_.Pick(), Method::kLeaseRevoke, request.SerializeAsString(),
               [this, lease](const Result<std::string>& answer) {
                 LeaseCheck::Lease& record = record_.leases[lease];
                 if (answer.ok()) {
                   record.revoke_answered = cluster_.scheduler.now();
                   record.revoke_revision =
                       Parse<pb::LeaseRevokeResponse>(*answer).header().revision();
                   return cluster_.scheduler.Count("lease revoked");
                 }
                 if (Refused(answer.error())) record.revoke_sent = kNever;
                 if (answer.error() == errors::kLeaseNotFound) NoteGone(lease);
               });
}

void LeaseClients::SubmitOnLease(pb::TxnRequest txn, std::int64_t lease, Clients::Done done) {
  clients_.Submit(clients_.Pick(), std::move(txn),
                  [this, lease, done = std::move(done)](const Operation& op) {
                    if (op.error && *op.error == errors::kLeaseNotFound) NoteGone(lease);
                    if (done && op.end == Operation::End::kDone) done(op);
                  });
}

void LeaseClients::HoldKey(const std::string& key) {
  Grant([this, key](std::int64_t lease) {
    pb::TxnRequest txn;
    AddPut(txn, key, clients_.NewValue(10), lease);
    // No other request touches this one, so it lasts as long as the lease.
    if (random_.Percent(60))
      AddPut(txn, fmt::format("k:leased/{}", lease), clients_.NewValue(10), lease);
    SubmitOnLease(std::move(txn), lease, nullptr);
    Renew(lease, random_.Below(5));
    if (random_.Percent(25))
      clients_.After(random_.Between(0s, 3s), [this, lease] { Revoke(lease); });
  });
}

void LeaseClients::TakeLock() {
  Grant([this](std::int64_t lease) {
    pb::TxnRequest txn = IfCreatedAt(LockKey(lease), 0);
    AddPut(txn, LockKey(lease), clients_.NewValue(10), lease);
    SubmitOnLease(std::move(txn), lease, [this, lease](const Operation&) { AwaitLock(lease, 15); });
    Renew(lease, 3);
  });
}

// The holder is the one whose key was created first.
void LeaseClients::AwaitLock(std::int64_t lease, int tries) {
  if (tries == 0) return Revoke(lease);
  pb::TxnRequest txn;
  pb::RangeRequest& range = *txn.add_success()->mutable_request_range();
  const KeyRange waiters = KeyRange::WithPrefix(kLockPrefix);
  range.set_key(waiters.begin);
  range.set_range_end(waiters.end);
  range.set_sort_target(pb::RangeRequest::CREATE);
  range.set_sort_order(pb::RangeRequest::ASCEND);
  range.set_limit(1);
  clients_.Submit(clients_.Pick(), std::move(txn), [this, lease, tries](const Operation& op) {
    if (op.answer.keys.empty() || op.answer.keys[0].lease != lease)
      return clients_.After(200ms, [this, lease, tries] { AwaitLock(lease, tries - 1); });
    record_.holdings.push_back({lease, op.answer.keys[0].create_revision, op.began, op.ended});
    cluster_.scheduler.Count("lock taken");
    UseLock(record_.holdings.size() - 1, 1 + random_.Below(3));
  });
}

void LeaseClients::UseLock(std::size_t holding, std::uint64_t writes) {
  // Now and then a holder stalls past its lease, and its token must then fence it off.
  const Duration wait = random_.Percent(8) ? 5s : random_.Between(0ms, 150ms);
  clients_.After(wait, [this, holding, writes] {
    LeaseCheck::LockHolding& held = record_.holdings[holding];
    if (writes == 0) {
      held.released = cluster_.scheduler.now();
      return Revoke(held.lease);
    }
    pb::TxnRequest txn = IfCreatedAt(LockKey(held.lease), held.fencing_token);
    AddPut(txn, "k:guarded", clients_.NewValue(10), 0);
    clients_.Submit(clients_.Pick(), std::move(txn), [this](const Operation& op) {
      if (op.end == Operation::End::kDone)
        cluster_.scheduler.Count(op.answer.wrote ? "write under a lock" : "write fenced off");
    });
    UseLock(holding, writes - 1);
  });
}

LeaseCheck LeaseClients::Record() const {
  LeaseCheck record = record_;
  record.stalls = cluster_.invariants.stalls();
  record.clock_jumps = cluster_.invariants.clock_jumps;
  return record;
}
}  // namespace holdfast::sim
