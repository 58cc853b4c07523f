// Revert and Load, and the steps that stage a load's keys.
#include <fmt/core.h>

#include <set>

#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/base/logger.h"
#include "core/state/apply/handlers.h"
#include "core/state/apply/rewrite_plan.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
// If more of its keys than this have changed since a plan was made, it is made again.
constexpr std::size_t kMaxKeysChangedSincePlan = 512;

// Fails with errors::kCostChanged unless the lease is as the plan took it to be.
Status CheckLeaseAsPlanned(const ApplyContext& context, LeaseId id, bool lives) {
  const Status usable = CheckLeaseToReturnTo(context.store, context.who, id);
  if (!usable.ok() && usable.error() == errors::kDeletionUnfinished) return usable;
  return usable.ok() == lives ? Status() : errors::kCostChanged;
}

// Makes the plan exact for the present state, or fails with errors::kCostChanged.
Status UpdatePlan(const ApplyContext& context, const RewriteTarget& target,
                  holdfastpb::RewritePlan& plan) {
  const MvccStore& keys = *context.store.keys;
  const Rewrite& rewrite = target.rewrite;
  const Revision planned(plan.revision());
  if (planned < Revision(1) || !keys.CheckReadable(target.range, planned).ok() ||
      (rewrite.loaded && rewrite.loaded->tree().totals().keys != plan.staged_keys())) {
    return errors::kCostChanged;
  }
  for (const LeaseId id : rewrite.leases) HOLDFAST_TRY(CheckLeaseAsPlanned(context, id, true));
  std::vector<std::string_view> changed;
  const bool all = keys.tree().ScanChanged(target.range, planned + 1, [&](const KeyVersions& key) {
    if (key.newest().mod_revision() > planned) changed.push_back(key.key());
    return changed.size() <= kMaxKeysChangedSincePlan;
  });
  if (!all) return errors::kCostChanged;
  for (const std::string_view key : changed) {
    if (const auto edit = rewrite.EditOf(keys, key, planned)) Tally(plan, rewrite, *edit, -1);
    const std::optional<KeyEdit> edit = rewrite.EditOf(keys, key, keys.revision());
    if (!edit) continue;
    if (rewrite.Skips(*edit)) HOLDFAST_TRY(CheckLeaseAsPlanned(context, edit->lease(), false));
    Tally(plan, rewrite, *edit, 1);
  }
  return {};
}

// Returns what the lines add to `load`.
Result<Totals> CheckLines(const StagedLoad& load, const holdfastpb::StageLoadRequest& request) {
  Totals added;
  std::set<std::string_view> seen;
  std::string key;
  for (const holdfastpb::StageLoadRequest::Line& line : request.lines()) {
    const auto bad = [&](std::string_view why) {
      return errors::kBadArgument.Because(fmt::format("line {}: {}", line.number(), why));
    };
    if (request.prefix().empty() && line.key().empty()) {
      return bad("the key is empty, and so is the prefix");
    }
    key.assign(load.prefix).append(line.key());
    if (!seen.insert(line.key()).second || load.keys->tree().Find(key) != nullptr) {
      return bad("an earlier line has the key " + Quoted(line.key()) + " too");
    }
    added += {1, std::ssize(key) + std::ssize(line.value())};
  }
  return added;
}

// Whatever a load replaces, its keys must fit the tenant's quotas by themselves.
Status CheckRoomToStage(const ApplyContext& context, const StagedLoad& load, const Totals& added) {
  const Store& store = context.store;
  Totals all = load.totals();
  all += added;
  if (all.keys > kMaxRewrittenKeys || all.bytes > kMaxLoadBytes) {
    return errors::kRequestTooLarge.Because(
        fmt::format("one load may have {} keys and {} MiB; split the file", kMaxRewrittenKeys,
                    kMaxLoadBytes >> 20));
  }
  if (store.Alarmed(Alarm::kNoSpace)) return errors::kNoSpace;
  const Access::NamedTenant* tenant = store.access.TenantOwning(load.prefix);
  if (tenant != nullptr && !context.who.root) {
    const Quotas& quotas = tenant->second.quotas;
    const bool keys = quotas.max_keys != 0 && all.keys > quotas.max_keys;
    if (keys || (quotas.max_bytes != 0 && all.bytes > quotas.max_bytes)) {
      return errors::kOverQuota.Because(
          fmt::format("tenant {} may hold {} {}, and this load has more", Quoted(tenant->first),
                      keys ? quotas.max_keys : quotas.max_bytes, keys ? "keys" : "bytes"));
    }
  }
  return CheckClusterShare(store, context.who, {added.live()},
                           context.command.limits.value_or(Limits()).quota);
}
}  // namespace

Status ApplyRewrite(ApplyContext& context, const holdfastpb::RewriteRequest& request) {
  Store& store = context.store;
  holdfastpb::RewritePlan plan;
  HOLDFAST_TRY(ParseMessage(context.command.extra, plan));
  HOLDFAST_ASSIGN(RewriteTarget target, ResolveRewrite(store, context.who, request));
  for (const std::int64_t id : plan.leases()) target.rewrite.leases.insert(LeaseId{id});
  // With too many leases the plan lists only some, and CheckPlan refuses it.
  if (plan.leases_size() <= kMaxRewriteLeases) HOLDFAST_TRY(UpdatePlan(context, target, plan));
  HOLDFAST_TRY(
      CheckPlan(store, context.who, target, plan, context.command.limits.value_or(Limits()).quota));

  holdfastpb::RewriteResponse response;
  *response.mutable_counts() = plan.counts();
  response.set_to(request.to());
  context.body = response.SerializeAsString();
  if (request.load() != 0) store.loads.Remove(request.load());
  if (ChangesIn(plan.counts()) == 0) {
    if (target.rewrite.loaded) store.keys->Discard(std::move(target.rewrite.loaded));
    return {};
  }
  target.rewrite.growth = {plan.counts().created(), plan.added_bytes(), plan.stored_bytes()};
  const std::int64_t work = plan.work() + ChangesIn(plan.counts()) + plan.stored_bytes() / 1024;
  RewriteKeys(store, target.range, std::move(target.rewrite), static_cast<std::size_t>(work));
  return {};
}

Status ApplyStageLoad(ApplyContext& context, const holdfastpb::StageLoadRequest& request) {
  Store& store = context.store;
  StagedLoad fresh{context.who.user, std::string(context.who.jail()) + request.prefix(), {}};
  StagedLoad* load = request.load() == 0 ? &fresh : store.loads.Find(request.load());
  if (load == nullptr || load->owner != fresh.owner || load->prefix != fresh.prefix) {
    return errors::kLoadNotFound;
  }
  if (request.abandon()) {
    if (load != &fresh) store.keys->Discard(store.loads.Remove(request.load()));
    return {};
  }
  if (load == &fresh) HOLDFAST_TRY(store.loads.CheckRoomFor(context.who.user));
  HOLDFAST_ASSIGN(const Totals added, CheckLines(*load, request));
  HOLDFAST_TRY(CheckRoomToStage(context, *load, added));

  const std::uint64_t id = load == &fresh ? Raw(context.entry.index) : request.load();
  if (load == &fresh) load = &store.loads.Add(id, std::move(fresh));
  load->deadline = context.entry.clock + LoadTable::kIdleLife;
  for (const holdfastpb::StageLoadRequest::Line& line : request.lines()) {
    load->Add(load->prefix + line.key(), line.value());
  }
  load->keys->Commit();
  wire::AppendNumber(context.body, holdfastpb::StageLoadResponse::kLoadFieldNumber, id);
  return {};
}
}  // namespace holdfast
