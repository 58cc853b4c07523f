#include <algorithm>

#include "core/api/etcd/lease.pb.h"
#include "core/api/parse.h"
#include "core/server/handlers/calls.h"
#include "core/state/store/lease_rules.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

void AnswerTimeToLive(HandlerContext& context, const Request& request, LeaseId id, bool with_keys) {
  const Store& store = context.member.store;
  const Identity& who = request.who();
  pb::LeaseTimeToLiveResponse response;
  response.set_id(Raw(id));
  response.set_ttl(-1);
  if (const Lease* lease = store.leases.Find(id)) {
    const Status allowed =
        AuthorizeLease(store, who, id, *lease, with_keys ? LeaseUse::kListKeys : LeaseUse::kSee);
    if (!allowed.ok()) return context.authorizer.Refuse(*request.call, who.user, allowed.error());
    const auto left = std::chrono::floor<std::chrono::seconds>(lease->deadline -
                                                               context.member.consensus.clock());
    response.set_ttl(std::clamp<std::int64_t>(left.count(), 0, lease->ttl));
    response.set_grantedttl(lease->ttl);
    for (auto key = lease->keys.begin(); with_keys && key != lease->keys.end(); ++key) {
      // Root may have put a key of its own on a tenant's lease.
      const bool inside = key->starts_with(who.jail()) && key->size() > who.jail().size();
      if (inside && (who.root || who.readable.Contains(*key))) {
        response.add_keys(key->substr(who.jail().size()));
      }
    }
  }
  context.member.Reply(*request.call, response.SerializeAsString());
}
}  // namespace

void ServeLeaseGrant(HandlerContext& context, Request request) {
  context.writes.ProposeGrowth(
      std::move(request),
      [&context, proposed = context.member.now](const Request& grant, const Outcome& outcome) {
        context.keep_alives.AnswerGrant(grant, outcome, proposed);
      });
}

void ServeTimeToLive(HandlerContext& context, Request request) {
  pb::LeaseTimeToLiveRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  context.authorizer.AfterReadIndex(std::move(request), [&context, id = LeaseId{ask.id()},
                                                         keys = ask.keys()](const Request& ready) {
    AnswerTimeToLive(context, ready, id, keys);
  });
}

void ServeLeaseList(HandlerContext& context, Request request) {
  context.authorizer.AfterReadIndex(std::move(request), [&context](const Request& ready) {
    const Store& store = context.member.store;
    const Identity& who = ready.who();
    pb::LeaseLeasesResponse response;
    for (const auto& [id, lease] : store.leases.all()) {
      const bool listed = who.tenant()
                              ? lease.owner == who.user
                              : AuthorizeLease(store, who, id, lease, LeaseUse::kListKeys).ok();
      if (listed) response.add_leases()->set_id(Raw(id));
    }
    context.member.Reply(*ready.call, response.SerializeAsString());
  });
}
}  // namespace holdfast
