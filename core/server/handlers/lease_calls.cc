#include <algorithm>

#include "core/api/etcd/lease.pb.h"
#include "core/api/parse.h"
#include "core/server/handlers/calls.h"
#include "core/state/store/lease_rules.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

void AnswerTimeToLive(Desk& desk, const Request& request, LeaseId id, bool with_keys) {
  const Store& store = desk.serving.store;
  const Identity& who = request.who();
  pb::LeaseTimeToLiveResponse response;
  response.set_id(Raw(id));
  response.set_ttl(-1);
  if (const Lease* lease = store.leases.Find(id)) {
    const Status allowed =
        AuthorizeLease(store, who, id, *lease, with_keys ? LeaseUse::kListKeys : LeaseUse::kSee);
    if (!allowed.ok()) return desk.door.Refuse(*request.call, who.user, allowed.error());
    const auto left =
        std::chrono::floor<std::chrono::seconds>(lease->deadline - desk.serving.consensus.clock());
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
  desk.serving.Reply(*request.call, response.SerializeAsString());
}
}  // namespace

void ServeLeaseGrant(Desk& desk, Request request) {
  desk.writes.ProposeGrowth(std::move(request), [&desk, proposed = desk.serving.now](
                                                    const Request& grant, const Outcome& outcome) {
    desk.keep_alives.AnswerGrant(grant, outcome, proposed);
  });
}

void ServeTimeToLive(Desk& desk, Request request) {
  pb::LeaseTimeToLiveRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  desk.door.AfterReadIndex(
      std::move(request), [&desk, id = LeaseId{ask.id()}, keys = ask.keys()](const Request& ready) {
        AnswerTimeToLive(desk, ready, id, keys);
      });
}

void ServeLeaseList(Desk& desk, Request request) {
  desk.door.AfterReadIndex(std::move(request), [&desk](const Request& ready) {
    const Store& store = desk.serving.store;
    const Identity& who = ready.who();
    pb::LeaseLeasesResponse response;
    for (const auto& [id, lease] : store.leases.all()) {
      const bool listed = who.tenant()
                              ? lease.owner == who.user
                              : AuthorizeLease(store, who, id, lease, LeaseUse::kListKeys).ok();
      if (listed) response.add_leases()->set_id(Raw(id));
    }
    desk.serving.Reply(*ready.call, response.SerializeAsString());
  });
}
}  // namespace holdfast
