#include "core/state/store/tenant_quota.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::int64_t kHeldPerFreeByte = 4;
// Every tenant counts as holding this part of the quota at least, so that some room is always left
// for root, however many tenants there are.
constexpr std::int64_t kLeastHeldDivisor = 64;

bool RewriteMayAddTo(const Store& store, const Identity& who) {
  return store.keys->AnyRewrite([&](const SlicedDeletion& slices, const Rewrite& rewrite) {
    const auto meets = [&](std::string_view prefix) {
      return slices.Meets(KeyRange::WithPrefix(prefix));
    };
    const Tenant* tenant = FindIn(store.access.tables().tenants, who.user);
    return !rewrite.leases.empty() ||
           (tenant != nullptr && std::ranges::any_of(tenant->prefixes(), meets));
  });
}
}  // namespace

Totals UsageOf(const Store& store, const Tenant& tenant) {
  Totals used;
  for (const std::string_view prefix : tenant.prefixes()) {
    used += store.keys->tree().Sum(KeyRange::WithPrefix(prefix));
  }
  return used;
}

Totals UsageOf(const Store& store, const Identity& who) {
  const Tenant* tenant = who.tenant() ? FindIn(store.access.tables().tenants, who.user) : nullptr;
  return tenant != nullptr ? UsageOf(store, *tenant) : Totals();
}

Status CheckKeyQuotas(const Store& store, const Access::NamedTenant& tenant, const Totals& change) {
  if (change.keys <= 0 && change.bytes <= 0) return {};
  Totals used = UsageOf(store, tenant.second);
  for (const std::string_view prefix : tenant.second.prefixes()) {
    used += store.keys->PendingGrowth(KeyRange::WithPrefix(prefix));
  }
  const auto check = [&](std::int64_t now, std::int64_t more, std::int64_t limit,
                         std::string_view unit) -> Status {
    if (limit == 0 || more <= 0 || now + more <= limit) return {};
    for (const std::string_view prefix : tenant.second.prefixes()) {
      if (store.keys->Deleting(KeyRange::WithPrefix(prefix))) return errors::kDeletionUnfinished;
    }
    return errors::kOverQuota.Because(
        fmt::format("tenant {} may hold {} {}, and this write would make it {}",
                    Quoted(tenant.first), limit, unit, now + more));
  };
  HOLDFAST_TRY(check(used.keys, change.keys, tenant.second.quotas.max_keys, "keys"));
  return check(used.bytes, change.bytes, tenant.second.quotas.max_bytes, "bytes");
}

Status CheckLeaseQuota(const Store& store, const Identity& who) {
  const std::int64_t limit = who.quotas.max_leases;
  if (limit == 0 || store.leases.OwnedBy(who.user) < limit) return {};
  return errors::kOverQuota.Because(
      fmt::format("tenant {} may have {} leases", Quoted(who.user), limit));
}

Status CheckClusterShare(const Store& store, const Identity& who, SpaceRequest request,
                         std::int64_t quota) {
  if (!who.tenant() || quota <= 0 || request.bytes <= 0) return {};
  const std::int64_t used = request.with_history ? store.bytes() : store.live_bytes();
  const std::int64_t free = quota - used - request.bytes;
  if (free > quota / (kHeldPerFreeByte + 1)) return {};  // Even if the tenant held all the rest.

  if (RewriteMayAddTo(store, who)) return errors::kDeletionUnfinished;
  const Totals keys = UsageOf(store, who);
  const LeaseTable::Usage leases = store.leases.UsageOf(who.user);
  std::int64_t held = request.with_history ? keys.held : keys.live();
  if (request.for_locks) held = std::min(held, leases.keys * (kMaxLockBytes + Totals::kOverhead));
  held += leases.bytes + store.loads.BytesOf(who.user) + request.bytes;
  if (std::max(held, quota / kLeastHeldDivisor) / kHeldPerFreeByte <= free) return {};
  if (store.keys->deleting()) return errors::kDeletionUnfinished;
  return errors::kOverQuota.Because(
      fmt::format("the cluster is nearly full, and what is left of its {} bytes is kept for users "
                  "who hold less than tenant {}",
                  quota, Quoted(who.user)));
}
}  // namespace holdfast
