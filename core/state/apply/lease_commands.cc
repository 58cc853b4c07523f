#include <algorithm>

#include "core/api/errors.h"
#include "core/api/wire.h"
#include "core/base/random.h"
#include "core/state/apply/handlers.h"
#include "core/state/store/lease_rules.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// Returns a positive id, which is unlikely to match one from another cluster or from this one's
// past.
LeaseId FreeLeaseId(const LeaseTable& leases, EntryInfo entry) {
  Random random(Random(Raw(entry.index)).Next() ^
                static_cast<std::uint64_t>(entry.clock.time_since_epoch().count()));
  for (;;) {
    const LeaseId id{static_cast<std::int64_t>(random.Next() >> 1)};
    if (id != kNoLease && leases.Find(id) == nullptr) return id;
  }
}

Renewed Renew(Store& store, const Renewal& renewal, ClusterTime now) {
  const Result<IdentityPtr> who = store.access.Identify(renewal.principal);
  if (!who.ok()) return std::nullopt;
  const Lease* lease = store.leases.Find(renewal.lease);
  if (lease == nullptr) return 0;
  if (!AuthorizeLease(store, **who, renewal.lease, *lease, LeaseUse::kRenew).ok()) {
    return std::nullopt;
  }
  store.leases.Renew(renewal.lease, now);
  return lease->ttl;
}

// A batch cannot stop halfway, so this is asked first.
bool AnyRenewalMustWait(const Store& store, std::string_view renewals) {
  for (ByteReader reader(renewals); store.keys->deleting() && !reader.empty();) {
    const auto [principal, id] = ReadRenewal(reader);
    if (!LeaseMeetsRewrite(store, id)) continue;
    const Result<IdentityPtr> who = store.access.Identify(principal);
    if (!who.ok()) continue;
    const Status allowed =
        AuthorizeLease(store, **who, id, *store.leases.Find(id), LeaseUse::kRenew);
    if (!allowed.ok() && allowed.error() == errors::kDeletionUnfinished) return true;
  }
  return false;
}
}  // namespace

Status ApplyLeaseGrant(ApplyContext& context, const pb::LeaseGrantRequest& request) {
  LeaseTable& leases = context.store.leases;
  const Identity& who = context.who;
  if (context.store.Alarmed(Alarm::kNoSpace)) return errors::kNoSpace;
  if (request.ttl() > kMaxLeaseTtl) return errors::kLeaseTtlTooLarge;
  const LeaseId id = request.id() != 0 ? LeaseId{request.id()} : FreeLeaseId(leases, context.entry);
  if (leases.Find(id) != nullptr) return errors::kLeaseExists;
  HOLDFAST_TRY(CheckLeaseQuota(context.store, who));
  if (const std::optional<Limits>& limits = context.command.limits) {
    HOLDFAST_TRY(CheckClusterShare(
        context.store, who, {LeaseTable::kBytesPerLease, /*for_locks=*/true}, limits->quota));
  }
  const std::int64_t ttl = std::max(request.ttl(), kMinLeaseTtl);
  leases.Add(id, {ttl, context.entry.clock + std::chrono::seconds(ttl), who.user, {}});
  wire::AppendNumber(context.body, pb::LeaseGrantResponse::kIDFieldNumber, Raw(id));
  wire::AppendNumber(context.body, pb::LeaseGrantResponse::kTTLFieldNumber, ttl);
  return {};
}

Status ApplyLeaseRevoke(ApplyContext& context, const pb::LeaseRevokeRequest& request) {
  const LeaseId id{request.id()};
  const Lease* lease = context.store.leases.Find(id);
  if (lease == nullptr) return errors::kLeaseNotFound;
  HOLDFAST_TRY(AuthorizeLease(context.store, context.who, id, *lease, LeaseUse::kRevoke));
  if (LeaseMeetsDeletion(context.store, *lease) || LeaseMeetsRewrite(context.store, id)) {
    return errors::kDeletionUnfinished;
  }
  DropLease(context.store, id);
  return {};
}

Status ApplyRenew(ApplyContext& context) {
  if (AnyRenewalMustWait(context.store, context.command.request)) {
    return errors::kDeletionUnfinished;
  }
  for (ByteReader reader(context.command.request); !reader.empty();) {
    const Renewal renewal = ReadRenewal(reader);
    if (!reader.ok()) break;
    AppendRenewed(context.body, Renew(context.store, renewal, context.entry.clock));
  }
  return {};
}

// A renewal that came earlier in the log has moved its deadline past the cut-off, and so wins. The
// cut-off comes from the proposer's clock: if the command commits under a later leader, it expires
// nothing that came due during the election.
Status ApplyExpire(ApplyContext& context) {
  Store& store = context.store;
  ByteReader reader(context.command.request);
  const ClusterTime cutoff = std::min(ReadTime(reader), context.entry.clock);
  if (DueLeasesMeetRewrite(store, cutoff)) return errors::kDeletionUnfinished;
  for (std::int64_t work = 0; work < kExpiryWork && store.LeasesExpire();) {
    const std::optional<LeaseId> due = store.leases.Due(cutoff);
    if (!due) break;
    if (work == 0 && LeaseMeetsDeletion(store, *store.leases.Find(*due))) {
      return errors::kDeletionUnfinished;
    }
    work += 1 + DropLease(store, *due);
    store.keys->Commit();
  }
  store.sessions.Expire(cutoff, kExpiryWork);
  store.logins.Expire(cutoff, kExpiryWork);
  store.loads.Expire(cutoff, *store.keys);
  store.access.ExpireTokens(cutoff);
  return {};
}
}  // namespace holdfast
