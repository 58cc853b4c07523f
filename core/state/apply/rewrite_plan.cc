#include "core/state/apply/rewrite_plan.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "core/base/logger.h"
#include "core/state/mvcc/work_counter.h"
#include "core/state/store/lease_rules.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
constexpr std::size_t kPlanWorkPerStep = 1024;

Status CheckHistory(const MvccStore& keys, const KeyRange& range, std::int64_t revision) {
  const Status readable = keys.CheckReadable(range, Revision(revision));
  if (readable.ok()) return {};
  if (readable.error() == errors::kFutureRevision) {
    return errors::kFutureRevision.Because(
        fmt::format("revision {} is after the newest, {}", revision, Raw(keys.revision())));
  }
  return errors::kCompacted.Because(fmt::format("the history of these keys begins at revision {}",
                                                Raw(keys.compact_revisions().Highest(range))));
}

Status CheckUnchanged(const MvccStore& keys, const Identity& who, const KeyRange& range,
                      Revision since) {
  HOLDFAST_TRY(CheckHistory(keys, range, Raw(since)));
  const Record* changed = nullptr;
  keys.tree().ScanChanged(range, since + 1, [&](const KeyVersions& versions) {
    if (versions.newest().mod_revision() > since) changed = &versions.newest();
    return changed == nullptr;
  });
  if (changed == nullptr) return {};
  return errors::kKeysChanged.Because(fmt::format("key {} changed at revision {}, after {}",
                                                  Quoted(changed->key().substr(who.jail().size())),
                                                  Raw(changed->mod_revision()), Raw(since)));
}

// One sum over the keys can be held to one tenant's quotas only.
Result<const Access::NamedTenant*> TenantToCharge(const Store& store, const Identity& who,
                                                  const holdfastpb::RewriteRequest& request) {
  const std::string stored = std::string(who.jail()) + request.key();
  if (who.root) return nullptr;
  const Access::NamedTenant* owner = store.access.TenantOwning(stored);
  const Access::TenantsByPrefix& tenants = store.access.tenants_by_prefix();
  const auto below = tenants.lower_bound(stored);
  const bool covers =
      request.prefix() && below != tenants.end() && below->first.starts_with(stored);
  if (owner != nullptr || !covers) return owner;
  return errors::kPermissionDenied.Because(
      "the prefix covers a tenant's keys and others, which only root may write at once");
}
}  // namespace

KeyRange LocateKeys(const Identity& who, const std::string& key, bool prefix) {
  return who.Locate(prefix ? KeyRange::WithPrefix(key) : KeyRange::FromWire(key, {}));
}

Result<RewriteTarget> ResolveRewrite(const Store& store, const Identity& who,
                                     const holdfastpb::RewriteRequest& request) {
  if (request.key().empty() && !request.prefix()) return errors::kEmptyKey;
  if (request.to() < 0 || request.if_revision() < 0 ||
      (request.to() == 0) == (request.load() == 0) || (request.load() != 0 && !request.prefix())) {
    return errors::kBadArgument.Because("a revert needs a revision, and a load its id and prefix");
  }
  const MvccStore& keys = *store.keys;
  RewriteTarget target{LocateKeys(who, request.key(), request.prefix()), {Revision(request.to())}};
  HOLDFAST_ASSIGN(target.tenant, TenantToCharge(store, who, request));
  if (request.load() != 0) {
    const StagedLoad* load = store.loads.Find(request.load());
    if (load == nullptr || load->owner != who.user || load->totals().keys == 0 ||
        load->prefix != std::string(who.jail()) + request.key()) {
      return errors::kLoadNotFound;
    }
    target.range = load->span;
    target.rewrite.loaded = load->keys;
  }
  if (keys.Deleting(target.range)) return errors::kDeletionUnfinished;
  HOLDFAST_TRY(CheckHistory(keys, target.range, request.to()));
  if (request.if_revision() != 0) {
    HOLDFAST_TRY(CheckUnchanged(keys, who, target.range, Revision(request.if_revision())));
  }
  return target;
}

void Tally(holdfastpb::RewritePlan& plan, const Rewrite& rewrite, const KeyEdit& edit, int sign) {
  holdfastpb::RewriteCounts& counts = *plan.mutable_counts();
  if (rewrite.Skips(edit)) return counts.set_skipped(counts.skipped() + sign);
  if (edit.to == nullptr) {
    counts.set_deleted(counts.deleted() + sign);
  } else if (edit.from == nullptr) {
    counts.set_created(counts.created() + sign);
  } else {
    counts.set_updated(counts.updated() + sign);
  }
  const Totals growth = edit.growth();
  plan.set_net_bytes(plan.net_bytes() + sign * edit.net_bytes());
  plan.set_added_bytes(plan.added_bytes() + sign * growth.bytes);
  plan.set_stored_bytes(plan.stored_bytes() + sign * growth.held);
}

Status CheckLeaseToReturnTo(const Store& store, const Identity& who, LeaseId id) {
  const Lease* lease = store.leases.Find(id);
  if (lease == nullptr) return errors::kLeaseNotFound;
  return AuthorizeLease(store, who, id, *lease, LeaseUse::kAttach);
}

Status CheckPlan(const Store& store, const Identity& who, const RewriteTarget& target,
                 const holdfastpb::RewritePlan& plan, std::int64_t quota) {
  const holdfastpb::RewriteCounts& counts = plan.counts();
  if (ChangesIn(counts) > kMaxRewrittenKeys || plan.leases_size() > kMaxRewriteLeases) {
    return errors::kRequestTooLarge.Because(
        fmt::format("one revert may change {} keys, on {} leases; revert longer prefixes, one "
                    "after another",
                    kMaxRewrittenKeys, kMaxRewriteLeases));
  }
  if (plan.stored_bytes() > 0 && store.Alarmed(Alarm::kNoSpace)) return errors::kNoSpace;
  const Totals change{counts.created() - counts.deleted(), plan.net_bytes()};
  if (target.tenant != nullptr) HOLDFAST_TRY(CheckKeyQuotas(store, *target.tenant, change));
  // A load's keys were held to the tenant's share as they arrived.
  return target.rewrite.loaded ? Status() : CheckClusterShare(store, who, {change.live()}, quota);
}

RewritePlanner::RewritePlanner(RewriteTarget target, Revision revision)
    : range_(std::move(target.range)), rewrite_(std::move(target.rewrite)), rest_(range_) {
  plan_.set_revision(Raw(revision));
  if (rewrite_.loaded) plan_.set_staged_keys(rewrite_.loaded->tree().totals().keys);
}

// Each lease is judged once, so that an edit is taken out of the sums as it was put in.
void RewritePlanner::Add(const Store& store, const Identity& who, const KeyEdit& edit) {
  if (rewrite_.Skips(edit) && !ended_.contains(edit.lease())) {
    const Status usable = CheckLeaseToReturnTo(store, who, edit.lease());
    const bool lives = usable.ok() || usable.error() == errors::kDeletionUnfinished;
    (lives ? rewrite_.leases : ended_).insert(edit.lease());
  }
  Tally(plan_, rewrite_, edit, 1);
}

bool RewritePlanner::Step(const Store& store, const Identity& who, Rewrite::Visit visit) {
  const std::uint64_t start = WorkCounter::count();
  const auto add = [&](const KeyEdit& edit) {
    Add(store, who, edit);
    visit(edit);
  };
  std::optional<std::string> next =
      behind_
          ? StepChanged(store, who)
          : rewrite_.Scan(*store.keys, rest_, Revision(plan_.revision()), kPlanWorkPerStep, add);
  plan_.set_work(plan_.work() + static_cast<std::int64_t>(WorkCounter::count() - start));
  if (next) rest_.begin = std::move(*next);
  return !next;
}

void RewritePlanner::CatchUp(const Store& store) {
  behind_ = Revision(plan_.revision());
  plan_.set_revision(Raw(store.keys->revision()));
  rest_ = range_;
}

std::optional<std::string> RewritePlanner::StepChanged(const Store& store, const Identity& who) {
  const MvccStore& keys = *store.keys;
  const Revision before = behind_.value_or(Revision());
  const std::uint64_t limit = WorkCounter::count() + kPlanWorkPerStep;
  std::optional<std::string> next;
  keys.tree().ScanChanged(rest_, before + 1, [&](const KeyVersions& versions) {
    if (WorkCounter::count() > limit) {
      next = versions.key();
    } else if (versions.newest().mod_revision() > before) {
      if (const auto edit = rewrite_.EditOf(keys, versions.key(), before)) {
        Tally(plan_, rewrite_, *edit, -1);
      }
      if (const auto edit = rewrite_.EditOf(keys, versions.key(), Revision(plan_.revision()))) {
        Add(store, who, *edit);
      }
    }
    return !next;
  });
  return next;
}

// One lease over the limit is enough to have it refused.
holdfastpb::RewritePlan RewritePlanner::plan() const {
  holdfastpb::RewritePlan plan = plan_;
  for (const LeaseId id : rewrite_.leases) {
    if (plan.leases_size() > kMaxRewriteLeases) break;
    plan.add_leases(Raw(id));
  }
  return plan;
}
}  // namespace holdfast
