#include "core/state/store/tenant_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/api/errors.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr int kMaxTenantsInDocument = 10'000;

Error PrefixConflict(std::string_view prefix, std::string_view other, std::string_view owner) {
  return errors::kTenantConflict.Because(fmt::format("prefix {} overlaps {} of tenant {}",
                                                     Quoted(prefix), Quoted(other), Quoted(owner)));
}

Error AboutTenant(std::string_view name, Error error) {
  error.detail = fmt::format("tenant {}: {}", Quoted(name), error.detail);
  return error;
}

class TenantPlanner {
 public:
  TenantPlanner(const Store& store, const holdfastpb::TenantApplyRequest& request)
      : store_(store), tables_(store.access.tables()), request_(request) {}

  Result<TenantPlan> Run() {
    if (request_.tenants_size() > kMaxTenantsInDocument) {
      return errors::kBadArgument.Because(
          fmt::format("a document has at most {} tenants", kMaxTenantsInDocument));
    }
    for (const holdfastpb::TenantDefinition& definition : request_.tenants()) {
      if (listed_.insert(definition.name()).second) continue;
      return AboutTenant(definition.name(), errors::kBadArgument.Because("it is defined twice"));
    }
    for (const holdfastpb::TenantDefinition& definition : request_.tenants()) {
      const Status added = Add(definition);
      if (!added.ok()) return AboutTenant(definition.name(), added.error());
    }
    if (request_.prune()) {
      Prune();
    } else {
      plan_.report.set_unlisted(std::ssize(tables_.tenants) - existing_);
    }
    HOLDFAST_TRY(CheckOverlaps());
    auto& changes = *plan_.report.mutable_changes();
    std::sort(changes.pointer_begin(), changes.pointer_end(),
              [](const auto* left, const auto* right) { return left->name() < right->name(); });
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool Pruned(std::string_view name) const {
    return request_.prune() && tables_.tenants.contains(name) && !listed_.contains(name);
  }

  holdfastpb::TenantChange& Report(const std::string& name, const char* action) {
    holdfastpb::TenantChange& change = *plan_.report.add_changes();
    change.set_name(name);
    change.set_action(action);
    return change;
  }

  Status Add(const holdfastpb::TenantDefinition& definition) {
    const std::string& name = definition.name();
    const bool exists = tables_.tenants.contains(name);
    existing_ += exists ? 1 : 0;
    const TenantRows held = RowsOf(tables_, name);
    if (!exists) HOLDFAST_TRY(CheckNameIsFree(name, held));
    HOLDFAST_ASSIGN(TenantRows wanted, RowsFrom(definition));
    HOLDFAST_TRY(CheckRoles(wanted, held));

    holdfastpb::TenantDefinition before = DefinitionOf(name, held);
    holdfastpb::TenantDefinition after = DefinitionOf(name, wanted);
    const bool restores = exists && !held.HasOwnGrants(name);
    if (exists && !restores && before.SerializeAsString() == after.SerializeAsString()) {
      plan_.report.set_unchanged(plan_.report.unchanged() + 1);
      return {};
    }
    if (after.jail() && !after.read_prefixes().empty()) {
      return errors::kBadArgument.Because(
          "a jailed tenant cannot name keys outside its prefix, so it has no read prefixes");
    }
    const bool adopts = !exists && (tables_.users.contains(name) || tables_.roles.contains(name));
    if (adopts && store_.importing) {
      return errors::kImporting.Because("the import would undo the adoption of its user or role");
    }
    holdfastpb::TenantChange& change = Report(name, exists   ? "update"
                                                    : adopts ? "adopt"
                                                             : "create");
    if (exists || adopts) *change.mutable_before() = std::move(before);
    *change.mutable_after() = std::move(after);
    change.set_restores_own_grants(restores);
    plan_.saved.emplace(name, std::move(wanted));
    return {};
  }

  Status CheckNameIsFree(const std::string& name, const TenantRows& held) const {
    if (name == kRoot || held.roles.contains(kRoot)) {
      return errors::kTenantConflict.Because("a user with the root role cannot become a tenant");
    }
    // A user from etcd keeps whatever name it has.
    if (!tables_.users.contains(name) || name == kAnyUser) HOLDFAST_TRY(CheckTenantName(name));
    for (const std::string& user : store_.access.HoldersOf(name)) {
      if (listed_.contains(user) || Pruned(user)) continue;
      return errors::kTenantConflict.Because(
          fmt::format("the role of that name would be replaced, and user {} holds it too; define "
                      "that user as a tenant as well, or give it another role",
                      Quoted(user)));
    }
    return {};
  }

  Status CheckRoles(const TenantRows& wanted, const TenantRows& held) const {
    for (const std::string& role : wanted.roles) {
      if (role == kRoot) {
        if (held.roles.contains(kRoot)) continue;
        return errors::kBadArgument.Because("a document cannot grant the root role");
      }
      if (Pruned(role)) {
        return errors::kBadArgument.Because(
            fmt::format("its role {} would go with the tenant of that name", Quoted(role)));
      }
      if (!listed_.contains(role) && !tables_.roles.contains(role)) {
        return errors::kBadArgument.Because("there is no role " + Quoted(role));
      }
    }
    return {};
  }

  void Prune() {
    for (const auto& [name, tenant] : tables_.tenants) {
      if (listed_.contains(name)) continue;
      *Report(name, "remove").mutable_before() = DefinitionOf(name, RowsOf(tables_, name));
      plan_.removed.push_back(name);
    }
  }

  Status CheckOverlaps() const {
    std::multimap<std::string_view, std::string_view> claimed;  // A prefix, and its tenant.
    for (const auto& [name, rows] : plan_.saved) {
      for (const std::string_view prefix : rows.tenant.prefixes()) claimed.emplace(prefix, name);
    }
    // In order, a prefix that has others below it comes right before one of them.
    const decltype(claimed)::value_type* last = nullptr;
    for (const auto& claim : claimed) {
      const auto& [prefix, name] = claim;
      if (last != nullptr && prefix.starts_with(last->first)) {
        return AboutTenant(name, PrefixConflict(prefix, last->first, last->second));
      }
      const Status free = CheckUnowned(store_.access, prefix, [this](const std::string& owner) {
        return plan_.saved.contains(owner) || Pruned(owner);
      });
      if (!free.ok()) return AboutTenant(name, free.error());
      last = &claim;
    }
    return {};
  }

  const Store& store_;
  const AccessTables& tables_;
  const holdfastpb::TenantApplyRequest& request_;
  std::set<std::string_view> listed_;
  std::int64_t existing_ = 0;  // Of those.
  TenantPlan plan_;
};
}  // namespace

Status CheckUnowned(const Access& access, std::string_view prefix,
                    absl::FunctionRef<bool(const std::string&)> gives_way) {
  const Access::TenantsByPrefix& owners = access.tenants_by_prefix();
  auto owner = owners.lower_bound(prefix);
  if (owner != owners.begin() && prefix.starts_with(std::prev(owner)->first)) --owner;
  for (; owner != owners.end(); ++owner) {
    if (!prefix.starts_with(owner->first) && !owner->first.starts_with(prefix)) break;
    const std::string& name = owner->second->first;
    if (!gives_way(name)) return PrefixConflict(prefix, owner->first, name);
  }
  return {};
}

Result<TenantPlan> PlanTenants(const Store& store, const holdfastpb::TenantApplyRequest& request) {
  return TenantPlanner(store, request).Run();
}
}  // namespace holdfast
