// The commands that change tenants, and the grants of proxies.
#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/state/apply/handlers.h"
#include "core/state/store/access_queries.h"
#include "core/state/store/tenant_plan.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

// The most leases, together with their keys, that one command ends when a tenant is removed.
constexpr std::int64_t kRemovalWork = 4096;

Status CheckNewTenant(const Access& access, const hf::TenantAddRequest& request) {
  const AccessTables& tables = access.tables();
  const std::string& name = request.name();
  HOLDFAST_TRY(CheckTenantName(name));
  HOLDFAST_TRY(CheckPrefixes({request.prefix(), false, {}}));
  if (name == kRoot || tables.users.contains(name) || tables.roles.contains(name)) {
    return errors::kTenantConflict.Because(
        fmt::format("{} is the name of a user or a role that is not a tenant; `holdfast tenant "
                    "apply` can adopt it",
                    Quoted(name)));
  }
  HOLDFAST_TRY(CheckUnowned(access, request.prefix(), [](const std::string&) { return false; }));
  return CheckTokenSeconds(request.token_ttl());
}

Status RevokePrefixes(const hf::TenantSettings& settings, Tenant& tenant, Role& role) {
  for (const std::string& prefix : settings.revoke_write()) {
    if (std::erase(tenant.further_prefixes, prefix) == 0) {
      return errors::kGrantNotFound.Because(Quoted(prefix) +
                                            " is not one of the tenant's write prefixes");
    }
    role.erase(PrefixKeys(prefix));
  }
  return {};
}

Status GrantPrefixes(const Access& access, const hf::TenantSettings& settings,
                     const std::string& name, Tenant& tenant, Role& role) {
  std::set<std::string> further(tenant.further_prefixes.begin(), tenant.further_prefixes.end());
  for (const std::string& prefix : settings.grant_write()) {
    if (prefix != tenant.prefix) further.insert(prefix);
    role[PrefixKeys(prefix)] = PermissionType::kReadWrite;
  }
  tenant.further_prefixes.assign(further.begin(), further.end());
  HOLDFAST_TRY(CheckPrefixes(tenant));
  for (const std::string& prefix : further) {
    HOLDFAST_TRY(
        CheckUnowned(access, prefix, [&](const std::string& owner) { return owner == name; }));
  }
  return {};
}

// The caller passes copies, so that a refusal leaves the tables unchanged.
Status ApplySettings(const hf::TenantSettings& settings, Tenant& tenant, Role& role) {
  HOLDFAST_TRY(CheckQuotaSigns({settings.max_bytes(), settings.max_keys(), settings.max_watches(),
                                settings.max_leases(), settings.rate()}));
  if (settings.has_jail()) tenant.jailed = settings.jail();
  if (settings.has_max_bytes()) tenant.quotas.max_bytes = settings.max_bytes();
  if (settings.has_max_keys()) tenant.quotas.max_keys = settings.max_keys();
  if (settings.has_max_watches()) tenant.quotas.max_watches = settings.max_watches();
  if (settings.has_max_leases()) tenant.quotas.max_leases = settings.max_leases();
  if (settings.has_rate()) tenant.quotas.rate = settings.rate();
  for (const std::string& prefix : settings.revoke_read()) {
    const PermissionType* type = FindIn(role, PrefixKeys(prefix));
    if (type == nullptr || *type != PermissionType::kRead) {
      return errors::kGrantNotFound.Because("the tenant has no read-only grant on " +
                                            Quoted(prefix));
    }
    role.erase(PrefixKeys(prefix));
  }
  for (const std::string& prefix : settings.grant_read()) {
    if (prefix.empty()) return errors::kBadArgument.Because("a prefix to read cannot be empty");
    if (tenant.jailed) {
      return errors::kBadArgument.Because("a jailed tenant cannot name keys outside its prefix");
    }
    PermissionType& type =
        role.try_emplace(PrefixKeys(prefix), PermissionType::kRead).first->second;
    if (type == PermissionType::kWrite) type = PermissionType::kReadWrite;
  }
  return {};
}

// Creates or changes a tenant, with its user and its role.
Status SaveTenant(ApplyContext& context, const std::string& name, Tenant tenant,
                  const hf::TenantSettings& settings) {
  Access& access = context.store.access;
  const bool created = !access.tables().tenants.contains(name);
  const Role* present = FindIn(access.tables().roles, name);
  Role role = present != nullptr ? *present : Role();
  for (const std::string_view prefix : tenant.prefixes()) {
    if (present == nullptr) role[PrefixKeys(prefix)] = PermissionType::kReadWrite;
  }
  Secrets secrets = DecodeSecrets(context.command.extra);
  // In this order, one command can turn a write prefix into a read prefix, or the reverse.
  if (secrets.time) HOLDFAST_TRY(RevokePrefixes(settings, tenant, role));
  HOLDFAST_TRY(ApplySettings(settings, tenant, role));
  if (secrets.time) HOLDFAST_TRY(GrantPrefixes(access, settings, name, tenant, role));

  const std::uint64_t revision = access.Revise();
  User user = UserOrNew(access, name);
  if (present == nullptr) user.roles.insert(name);
  if (created || settings.has_password()) {
    user.password_hash = std::move(secrets.password_hash);
    user.serial = revision;
  }
  access.PutTenant(name, std::move(tenant));
  access.PutRole(name, std::move(role));
  access.PutUser(name, std::move(user));
  return {};
}

// Passwords, tokens, logins, leases and keys stay as they are, except that a tenant that is removed
// loses its user.
void CarryOut(Store& store, TenantPlan& plan) {
  Access& access = store.access;
  for (const std::string& name : plan.removed) {
    EraseUser(store, name);
    access.EraseRole(name);
  }
  if (plan.saved.empty()) return;
  const std::uint64_t revision = access.Revise();
  // A prefix may pass from one of them to another.
  for (const auto& [name, rows] : plan.saved) access.EraseTenant(name);
  for (auto& [name, rows] : plan.saved) {
    User user = UserOrNew(access, name);
    if (!access.tables().users.contains(name)) user.serial = revision;
    user.roles = std::move(rows.roles);
    access.PutTenant(name, std::move(rows.tenant));
    access.PutRole(name, std::move(rows.role));
    access.PutUser(name, std::move(user));
  }
}

// One lease of any size is quick to end, since its keys are deleted in slices.
bool HasTooManyLeases(const Store& store, const std::string& tenant) {
  const LeaseTable::Usage owned = store.leases.UsageOf(tenant);
  return owned.leases > 1 && owned.leases + owned.keys > kRemovalWork;
}

// Returns how many keys went with them.
std::int64_t RevokeSomeLeases(Store& store, const std::string& tenant) {
  std::int64_t keys = 0;
  for (std::int64_t leases = 0; leases + keys < kRemovalWork && store.leases.OwnedBy(tenant) > 0;
       ++leases) {
    keys += DropLease(store, *store.leases.IdsOf(tenant).begin());
  }
  return keys;
}
}  // namespace

Status ApplyTenantAdd(ApplyContext& context, hf::TenantAddRequest& request) {
  const AccessTables& tables = context.store.access.tables();
  hf::TenantAddResponse response;
  if (const Tenant* tenant = FindIn(tables.tenants, request.name())) {
    if (tenant->prefix != request.prefix()) {
      return errors::kTenantConflict.Because(fmt::format(
          "tenant {} exists with prefix {}", Quoted(request.name()), Quoted(tenant->prefix)));
    }
    // Setting a password ends logins, which a script that is merely run again should not do.
    if (!tables.users.at(request.name()).password_hash.empty()) {
      request.mutable_settings()->clear_password();
    }
    HOLDFAST_TRY(SaveTenant(context, request.name(), *tenant, request.settings()));
  } else {
    HOLDFAST_TRY(CheckNewTenant(context.store.access, request));
    HOLDFAST_TRY(
        SaveTenant(context, request.name(), {request.prefix(), false, {}}, request.settings()));
    response.set_created(true);
    response.set_token_id(AddToken(context, request.name(), request.token_ttl()));
  }
  DescribeTenantForLog(context.store, request.name(), context.entry.clock,
                       *response.mutable_tenant());
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyTenantSet(ApplyContext& context, const hf::TenantSetRequest& request) {
  const Tenant* tenant = FindIn(context.store.access.tables().tenants, request.name());
  if (tenant == nullptr) return NoSuchTenant(request.name());
  HOLDFAST_TRY(SaveTenant(context, request.name(), *tenant, request.settings()));
  hf::TenantResponse response;
  DescribeTenantForLog(context.store, request.name(), context.entry.clock,
                       *response.mutable_tenant());
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyTenantRemove(ApplyContext& context, const hf::TenantRemoveRequest& request) {
  Store& store = context.store;
  const Tenant* tenant = FindIn(store.access.tables().tenants, request.name());
  if (tenant == nullptr) return NoSuchTenant(request.name());

  hf::TenantRemoveResponse response;
  if (context.command.limits && HasTooManyLeases(store, request.name())) {
    response.set_deleted(RevokeSomeLeases(store, request.name()));
    context.body = response.SerializeAsString();
    context.partial = true;
    return {};
  }

  std::int64_t deleted = 0;
  auto purged = tenant->prefixes();
  if (!request.purge()) purged.clear();
  for (const std::string_view prefix : purged) {
    deleted += DeleteRange(store, KeyRange::WithPrefix(prefix));
  }
  const LeaseTable::Ids owned = store.leases.IdsOf(request.name());
  for (const LeaseId id : owned) deleted += DropLease(store, id, purged);
  if (request.purge()) {
    // The next tenant of this prefix must find nothing in its history. Deletions at the compaction
    // revision can still be watched, and name their keys, so it must be one revision later.
    store.keys->Commit();
    store.keys->Rebase(context.command.limits ? 1 : 0, KeyRange::WithPrefix(tenant->prefix));
    for (const std::string& prefix : tenant->further_prefixes) {
      store.keys->Rebase(0, KeyRange::WithPrefix(prefix));
    }
  }
  EraseUser(store, request.name());
  store.access.EraseRole(request.name());

  response.set_deleted(deleted);
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyTenantApply(ApplyContext& context, const hf::TenantApplyRequest& request) {
  HOLDFAST_ASSIGN(TenantPlan plan, PlanTenants(context.store, request));
  CarryOut(context.store, plan);
  if (context.wanted > 0) context.body = plan.report.SerializeAsString();
  return {};
}

Status ApplyTenantPut(ApplyContext& context, const hf::TenantPutRequest& request) {
  HOLDFAST_TRY(CheckTokenSeconds(request.token_ttl()));
  hf::TenantApplyRequest document;
  *document.add_tenants() = request.tenant();
  HOLDFAST_ASSIGN(TenantPlan plan, PlanTenants(context.store, document));
  const std::string& name = request.tenant().name();
  hf::TenantAddResponse response;
  response.set_created(!context.store.access.tables().tenants.contains(name));
  CarryOut(context.store, plan);
  if (response.created()) response.set_token_id(AddToken(context, name, request.token_ttl()));
  response.mutable_tenant()->set_name(name);
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyProxyGrant(ApplyContext& context, const hf::ProxyGrantRequest& request) {
  Access& access = context.store.access;
  if (request.proxy().empty()) return errors::kBadArgument.Because("the proxy's name is empty");
  if (request.user() != kAnyUser && !access.tables().users.contains(request.user())) {
    return errors::kUserNotFound;
  }
  access.Revise();
  access.PutProxyGrant({request.proxy(), request.user()});
  if (context.wanted > 0) context.body = ListProxyGrants(access.tables());
  return {};
}

Status ApplyProxyRevoke(ApplyContext& context, const hf::ProxyGrantRequest& request) {
  Access& access = context.store.access;
  const std::pair grant{request.proxy(), request.user()};
  if (!access.tables().proxy_grants.contains(grant)) {
    return errors::kGrantNotFound.Because(
        fmt::format("proxy {} has no grant for {}", Quoted(grant.first), Quoted(grant.second)));
  }
  access.Revise();
  access.EraseProxyGrant(grant);
  if (context.wanted > 0) context.body = ListProxyGrants(access.tables());
  return {};
}
}  // namespace holdfast
