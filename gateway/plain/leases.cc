// /v1/leases and /v1/locks.
#include "core/api/errors.h"

#include "core/base/logger.h"
#include "gateway/json/transcode.h"
#include "gateway/plain/call.h"
#include "gateway/plain/shapes.h"
#include "gateway/recipes/recipes.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
// Without its closing brace.
std::string OpenLease(std::int64_t id) { return R"({"lease":")" + LeaseText(LeaseId{id}) + '"'; }

std::string OpenLease(std::int64_t id, std::int64_t ttl) {
  return OpenLease(id) + R"(,"ttl":)" + std::to_string(ttl);
}

// Asks about the lease that the path names.
template <typename Response, typename Request, typename Then>
void AskAboutLease(PlainCall& call, Method method, Request request, Then then) {
  const std::string& text = call.arguments().segment();
  const std::optional<LeaseId> lease = ParseLease(text);
  if (!lease) return call.Refuse({400, Quoted(text) + " is not a lease id, which is in hex"});
  request.set_id(Raw(*lease));
  call.Ask<Response>(method, request,
                     [then, id = Raw(*lease)](const Response& answer) { then(id, answer); });
}

void RefuseLease(PlainCall& call) {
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
}  // namespace

void GrantLease(PlainCall& call) {
  const std::optional<std::int64_t> ttl = call.arguments().Seconds("ttl");
  if (!ttl) return call.Refuse({400, "a lease needs a time to live, as in ?ttl=30s"});
  pb::LeaseGrantRequest request;
  request.set_ttl(*ttl);
  call.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request, [&call](const auto& lease) {
    call.Reply(OpenLease(lease.id(), lease.ttl()) + "}");
  });
}

void ListLeases(PlainCall& call) {
  call.Ask<pb::LeaseLeasesResponse>(
      Method::kLeaseLeases, pb::LeaseLeasesRequest(), [&call](const auto& list) {
        std::string items;
        for (const pb::LeaseStatus& lease : list.leases()) {
          items += (items.empty() ? "\"" : ",\"") + LeaseText(LeaseId{lease.id()}) + '"';
        }
        call.Reply(R"({"leases":[)" + items + "]}");
      });
}

void GetLease(PlainCall& call) {
  pb::LeaseTimeToLiveRequest request;
  request.set_keys(true);
  AskAboutLease<pb::LeaseTimeToLiveResponse>(
      call, Method::kLeaseTimeToLive, request, [&call](std::int64_t id, const auto& lease) {
        if (lease.grantedttl() == 0) return RefuseLease(call);
        std::string json = OpenLease(id, lease.grantedttl()) + R"(,"remaining":)" +
                           std::to_string(std::max<std::int64_t>(lease.ttl(), 0)) + R"(,"keys":[)";
        for (const std::string& key : lease.keys()) {
          AppendBytesMember(json += json.back() == '[' ? "{" : ",{", "key", key);
          json += '}';
        }
        call.Reply(json + "]}");
      });
}

void RenewLease(PlainCall& call) {
  AskAboutLease<pb::LeaseKeepAliveResponse>(
      call, Method::kLeaseKeepAlive, pb::LeaseKeepAliveRequest(),
      [&call](std::int64_t id, const auto& lease) {
        lease.ttl() > 0 ? call.Reply(OpenLease(id, lease.ttl()) + "}") : RefuseLease(call);
      });
}

void RevokeLease(PlainCall& call) {
  AskAboutLease<pb::LeaseRevokeResponse>(call, Method::kLeaseRevoke, pb::LeaseRevokeRequest(),
                                         [&call](std::int64_t id, const auto& answer) {
                                           call.Reply(OpenLease(id) + R"(,"revision":)" +
                                                      std::to_string(answer.header().revision()) +
                                                      "}");
                                         });
}

void TakeLock(PlainCall& call) {
  const Arguments& arguments = call.arguments();
  Bid bid;
  bid.name = arguments.segment();
  bid.lease = arguments.Lease();
  bid.ttl = arguments.Seconds("ttl").value_or(bid.ttl);
  if (std::string note = call.TakeBodyUncounted(); !note.empty()) bid.value = std::move(note);
  if (const auto wait = arguments.Time("wait")) bid.give_up = Now() + *wait;
  call.Hold(call.recipes().Contend(
      CallerOf(call.exchange()), std::move(bid), [&call](const Result<Win>& win) {
        if (!win.ok()) return call.Refuse(win.error());
        call.Reply(
            LockJson(call.arguments().segment(), win->key, win->lease, win->created, nullptr));
      }));
}

void GetLock(PlainCall& call) {
  const std::string& name = call.arguments().segment();
  call.Ask<pb::RangeResponse>(
      Method::kRange, FrontRequest(name), [&call, &name](const pb::RangeResponse& queue) {
        if (queue.kvs().empty()) return call.Refuse({404, "nobody holds the lock " + Quoted(name)});
        const mvccpb::KeyValue& front = queue.kvs(0);
        call.Reply(LockJson(name, front.key(), LeaseId{front.lease()},
                            Revision(front.create_revision()), &front.value()));
      });
}

void ReleaseLock(PlainCall& call) {
  const LeaseId lease = call.arguments().Lease();
  if (lease == kNoLease)
    return call.Refuse({400, "say which lease holds the lock, as in ?lease=ID"});
  const auto request = ForKeys<pb::DeleteRangeRequest>(QueueKey(call.arguments().segment(), lease));
  call.Ask<pb::DeleteRangeResponse>(Method::kDeleteRange, request, [&call](const auto& answer) {
    if (answer.deleted() == 0)
      return call.Refuse({404, "that lease does not hold the lock; it may have expired"});
    call.Reply(DeletedJson(answer.deleted(), Revision(answer.header().revision())));
  });
}
}  // namespace holdfast::gateway
