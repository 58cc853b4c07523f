// /v1/leases and /v1/locks.
#include "core/api/errors.h"

#include "core/base/logger.h"
#include "gateway/json/transcode.h"
#include "gateway/locks/lock_election_service.h"
#include "gateway/rpc/requests.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
// Returns the start of a lease's JSON object, without the closing brace.
std::string LeaseJsonStart(std::int64_t id) {
  return R"({"lease":")" + LeaseText(LeaseId{id}) + '"';
}

std::string LeaseJsonStart(std::int64_t id, std::int64_t ttl) {
  return LeaseJsonStart(id) + R"(,"ttl":)" + std::to_string(ttl);
}

// If the path names no lease, it answers the client and returns nothing.
std::optional<LeaseId> LeaseInPath(V1Call& call) {
  const std::string& text = call.arguments().segment();
  const std::optional<LeaseId> lease = ParseLease(text);
  if (!lease) call.Refuse({400, Quoted(text) + " is not a lease id, which is in hex"});
  return lease;
}

// Asks about the lease that the path names.
template <typename Response, typename Message, typename Then>
void AskAboutLease(V1Call& call, Method method, Message request, Then then) {
  const std::optional<LeaseId> lease = LeaseInPath(call);
  if (!lease) return;
  request.set_id(Raw(*lease));
  call.Ask<Response>(method, request,
                     [then, id = Raw(*lease)](const Response& answer) { then(id, answer); });
}

void RefuseLease(V1Call& call) {
  call.Refuse(errors::kLeaseNotFound.Because("it has expired or been revoked"));
}

std::string LockJson(std::string_view name, std::string_view key, LeaseId lease, Revision token,
                     const std::string* value) {
  std::string json = "{";
  AppendBytesMember(json, "lock", name);
  AppendBytesMember(json += ',', "key", key);
  if (value != nullptr) AppendBytesMember(json += ',', "value", *value);
  return json + R"(,"lease":")" + LeaseText(lease) + R"(","fencing_token":)" +
         std::to_string(Raw(token)) + "}";
}

// A key that `lock --hold` has left to `lease` is still named after the lease that took the lock.
void ReleaseHeldLock(V1Call& call, LeaseId lease) {
  const std::string key = QueueKey(call.arguments().segment(), HoldingLease(lease));
  pb::TxnRequest txn;
  AddCompare(txn, key, pb::Compare::LEASE).set_lease(Raw(lease));
  txn.add_success()->mutable_request_delete_range()->set_key(key);
  call.service().Ask<pb::TxnResponse>(Method::kTxn, txn, [&call](const auto& answer) {
    if (!answer.ok()) return call.Refuse(answer.error());
    if (!answer->succeeded()) {
      return call.Refuse({404, "that lease does not hold the lock; it may have expired"});
    }
    call.Reply(DeletedJson(1, Revision(answer->header().revision())));
  });
}
}  // namespace

void GrantLease(V1Call& call) {
  const std::optional<std::int64_t> ttl = call.arguments().Seconds("ttl");
  if (!ttl) return call.Refuse({400, "a lease needs a time to live, as in ?ttl=30s"});
  pb::LeaseGrantRequest request;
  request.set_ttl(*ttl);
  call.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request, [&call](const auto& lease) {
    call.Reply(LeaseJsonStart(lease.id(), lease.ttl()) + "}");
  });
}

void ListLeases(V1Call& call) {
  call.json() = R"({"leases":[)";
  const auto write = [&call, comma = ""](std::uint32_t, std::string_view fields) mutable {
    pb::LeaseLeasesResponse list;
    if (!ParseFields(fields, list)) return false;
    for (const pb::LeaseStatus& lease : list.leases()) {
      call.json().append(std::exchange(comma, ",")) += '"' + LeaseText(LeaseId{lease.id()}) + '"';
    }
    return true;
  };
  call.Stream(Method::kLeaseLeases, pb::LeaseLeasesRequest(), write,
              [&call] { call.json() += "]}"; });
}

void GetLease(V1Call& call) {
  const std::optional<LeaseId> id = LeaseInPath(call);
  if (!id) return;
  pb::LeaseTimeToLiveRequest request;
  request.set_id(Raw(*id));
  request.set_keys(true);
  const auto lease = std::make_shared<pb::LeaseTimeToLiveResponse>();  // Without its keys.
  const auto start = [lease, id = Raw(*id)] {
    return LeaseJsonStart(id, lease->grantedttl()) + R"(,"remaining":)" +
           std::to_string(std::max<std::int64_t>(lease->ttl(), 0)) + R"(,"keys":[)";
  };
  const auto listed = std::make_shared<bool>();
  const auto write = [&call, lease, start, listed](std::uint32_t number, std::string_view fields) {
    pb::LeaseTimeToLiveResponse part;
    if (!ParseFields(fields, part)) return false;
    if (number != pb::LeaseTimeToLiveResponse::kKeysFieldNumber) lease->MergeFrom(part);
    for (const std::string& key : part.keys()) {
      call.json() += std::exchange(*listed, true) ? "," : start();
      AppendBytesMember(call.json() += '{', "key", key);
      call.json() += '}';
    }
    return true;
  };
  call.Stream(Method::kLeaseTimeToLive, request, write, [&call, lease, start, listed] {
    if (lease->grantedttl() == 0) return RefuseLease(call);
    call.json() += (*listed ? "" : start()) + "]}";
  });
}

void RenewLease(V1Call& call) {
  AskAboutLease<pb::LeaseKeepAliveResponse>(
      call, Method::kLeaseKeepAlive, pb::LeaseKeepAliveRequest(),
      [&call](std::int64_t id, const auto& lease) {
        lease.ttl() > 0 ? call.Reply(LeaseJsonStart(id, lease.ttl()) + "}") : RefuseLease(call);
      });
}

void RevokeLease(V1Call& call) {
  AskAboutLease<pb::LeaseRevokeResponse>(call, Method::kLeaseRevoke, pb::LeaseRevokeRequest(),
                                         [&call](std::int64_t id, const auto& answer) {
                                           call.Reply(LeaseJsonStart(id) + R"(,"revision":)" +
                                                      std::to_string(answer.header().revision()) +
                                                      "}");
                                         });
}

void TakeLock(V1Call& call) {
  const Arguments& arguments = call.arguments();
  LockSpec spec;
  spec.name = arguments.segment();
  spec.lease = arguments.Lease();
  spec.lock_keys_only = true;
  spec.ttl = arguments.Seconds("ttl").value_or(spec.ttl);
  if (std::string body = call.TakeBodyUncounted(); !body.empty()) spec.value = std::move(body);
  if (const auto wait = arguments.Time("wait")) spec.give_up = Now() + *wait;
  call.Hold(call.locks().Acquire(
      CallerOf(call.exchange()), std::move(spec), [&call](const Result<AcquiredLock>& lock) {
        if (!lock.ok()) return call.Refuse(lock.error());
        call.Reply(
            LockJson(call.arguments().segment(), lock->key, lock->lease, lock->created, nullptr));
      }));
}

void GetLock(V1Call& call) {
  const std::string& name = call.arguments().segment();
  FindHolder(call.service(), name, [&call, &name](const FoundHolder& holder) {
    if (!holder.ok()) return call.Refuse(holder.error());
    if (!*holder) return call.Refuse({404, "nobody holds the lock " + Quoted(name)});
    const mvccpb::KeyValue& front = **holder;
    call.Reply(LockJson(name, front.key(), LeaseId{front.lease()},
                        Revision(front.create_revision()), &front.value()));
  });
}

void ReleaseLock(V1Call& call) {
  const LeaseId lease = call.arguments().Lease();
  if (lease == kNoLease)
    return call.Refuse({400, "say which lease holds the lock, as in ?lease=ID"});
  const auto request = ForKeys<pb::DeleteRangeRequest>(QueueKey(call.arguments().segment(), lease));
  call.Ask<pb::DeleteRangeResponse>(
      Method::kDeleteRange, request, [&call, lease](const auto& answer) {
        if (answer.deleted() == 0) return ReleaseHeldLock(call, lease);
        call.Reply(DeletedJson(answer.deleted(), Revision(answer.header().revision())));
      });
}
}  // namespace holdfast::gateway
