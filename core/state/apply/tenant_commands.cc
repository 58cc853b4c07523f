// The commands of holdfastpb.Access.
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/state/apply/handlers.h"
#include "core/state/store/access_queries.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

constexpr std::size_t kMaxNameBytes = 64;
constexpr std::size_t kMaxPrefixBytes = 1024;
constexpr std::int64_t kMaxSeconds = 9'000'000'000;
// The most leases, together with their keys, that one command ends when a tenant is removed.
constexpr std::int64_t kRemovalWork = 4096;

Role::key_type PrefixKeys(const std::string& prefix) {
  const KeyRange range = KeyRange::WithPrefix(prefix);
  return {range.WireKey(), range.WireEnd()};
}

Status CheckSeconds(std::int64_t seconds) {
  if (seconds >= 0 && seconds <= kMaxSeconds) return {};
  return errors::kBadArgument.Because(fmt::format("a time is 0 to {} seconds", kMaxSeconds));
}

Status CheckNewTenant(const Access& access, const hf::TenantAddRequest& request) {
  const AccessTables& tables = access.tables();
  const std::string& name = request.name();
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("._-@").find(c) != std::string_view::npos;
  };
  if (name.empty() || name.size() > kMaxNameBytes || !std::ranges::all_of(name, plain)) {
    return errors::kBadArgument.Because("a tenant's name is 1 to 64 letters, digits and . _ - @");
  }
  if (request.prefix().empty() || request.prefix().size() > kMaxPrefixBytes) {
    return errors::kBadArgument.Because("a tenant needs a prefix of 1 to 1024 bytes");
  }
  if (name == kRoot || tables.users.contains(name) || tables.roles.contains(name)) {
    return errors::kTenantConflict.Because(
        fmt::format("{} is the name of a user or a role that is not a tenant", Quoted(name)));
  }
  if (const Access::NamedTenant* other = access.TenantOverlapping(request.prefix())) {
    return errors::kTenantConflict.Because(
        fmt::format("prefix {} overlaps {} of tenant {}", Quoted(request.prefix()),
                    Quoted(other->second.prefix), Quoted(other->first)));
  }
  return CheckSeconds(request.token_ttl());
}

// The caller passes copies, so that a refusal leaves the tables unchanged.
Status ApplySettings(const hf::TenantSettings& settings, Tenant& tenant, Role& role) {
  if (std::min({settings.max_bytes(), settings.max_keys(), settings.max_watches(),
                settings.max_leases(), settings.rate()}) < 0) {
    return errors::kBadArgument.Because("a quota cannot be negative; 0 means no limit");
  }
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

User UserOrNew(const Access& access, std::string_view name) {
  const User* user = FindIn(access.tables().users, name);
  return user != nullptr ? *user : User();
}

// Creates or changes a tenant, with its user and its role.
Status SaveTenant(ApplyContext& context, const std::string& name, Tenant tenant,
                  const hf::TenantSettings& settings) {
  Access& access = context.store.access;
  const bool created = !access.tables().tenants.contains(name);
  const Role* present = FindIn(access.tables().roles, name);
  Role role =
      present != nullptr ? *present : Role{{PrefixKeys(tenant.prefix), PermissionType::kReadWrite}};
  HOLDFAST_TRY(ApplySettings(settings, tenant, role));

  const std::uint64_t revision = access.Revise();
  User user = UserOrNew(access, name);
  if (present == nullptr) user.roles.insert(name);
  if (created || settings.has_password()) {
    user.password_hash = DecodeSecrets(context.command.extra).password_hash;
    user.serial = revision;
  }
  access.PutTenant(name, std::move(tenant));
  access.PutRole(name, std::move(role));
  access.PutUser(name, std::move(user));
  return {};
}

// Returns the new token's id.
std::string AddToken(ApplyContext& context, std::string_view user, std::int64_t ttl) {
  TokenPrint hashed = DecodeSecrets(context.command.extra).token;
  const ClusterTime expires =
      ttl == 0 ? ClusterTime::max() : context.entry.clock + std::chrono::seconds(ttl);
  context.store.access.PutToken(hashed.id, {std::string(user), std::move(hashed.hash), expires});
  return TokenIdText(hashed.id);
}

Status AnswerWithToken(ApplyContext& context, std::string_view user, std::int64_t ttl) {
  hf::TokenResponse response;
  response.set_token_id(AddToken(context, user, ttl));
  context.body = response.SerializeAsString();
  return {};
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

Status ApplyAuthInit(ApplyContext& context) {
  Access& access = context.store.access;
  if (access.tables().enabled) {
    return errors::kAuthAlreadyOn.Because("`holdfast token create root` gives another root token");
  }
  Secrets secrets = DecodeSecrets(context.command.extra);
  access.Enable(std::move(secrets.signing_key));
  User root = UserOrNew(access, kRoot);
  root.roles.emplace(kRoot);
  root.serial = access.Revise();
  if (!secrets.password_hash.empty()) root.password_hash = std::move(secrets.password_hash);
  access.PutUser(std::string(kRoot), std::move(root));
  return AnswerWithToken(context, kRoot, 0);
}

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
  DescribeTenant(context.store, request.name(), context.entry.clock, *response.mutable_tenant());
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyTenantSet(ApplyContext& context, const hf::TenantSetRequest& request) {
  const Tenant* tenant = FindIn(context.store.access.tables().tenants, request.name());
  if (tenant == nullptr) return NoSuchTenant(request.name());
  HOLDFAST_TRY(SaveTenant(context, request.name(), *tenant, request.settings()));
  hf::TenantResponse response;
  DescribeTenant(context.store, request.name(), context.entry.clock, *response.mutable_tenant());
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
  if (request.purge()) {
    deleted += DeleteRange(store, KeyRange::WithPrefix(tenant->prefix));
  }
  const LeaseTable::Ids owned = store.leases.IdsOf(request.name());
  for (const LeaseId id : owned)
    deleted += DropLease(store, id, request.purge() ? tenant->prefix : "");
  if (request.purge()) {
    // The next tenant of this prefix must find nothing in its history. Deletions at the compaction
    // revision can still be watched, and name their keys, so it must be one revision later.
    store.keys->Commit();
    store.keys->Rebase(context.command.limits ? 1 : 0, KeyRange::WithPrefix(tenant->prefix));
  }
  EraseUser(store, request.name());
  store.access.EraseRole(request.name());

  response.set_deleted(deleted);
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyTokenCreate(ApplyContext& context, const hf::TokenCreateRequest& request) {
  Access& access = context.store.access;
  HOLDFAST_TRY(CheckSeconds(request.ttl()));
  HOLDFAST_TRY(CheckSeconds(request.overlap()));
  if (!access.tables().users.contains(request.user())) return errors::kUserNotFound;
  access.Revise();
  if (request.rotate() && request.overlap() == 0) {
    access.EraseTokensOf(request.user());
  } else if (request.rotate()) {
    const ClusterTime end = context.entry.clock + std::chrono::seconds(request.overlap());
    const Access::TokenIds ids = access.TokensOf(request.user());
    for (const std::uint64_t id : ids) {
      const Token& token = access.tables().tokens.at(id);
      if (token.expires > end) access.PutToken(id, {token.user, token.hash, end});
    }
  }
  return AnswerWithToken(context, request.user(), request.ttl());
}

Status ApplyTokenRevoke(ApplyContext& context, const hf::TokenRevokeRequest& request) {
  Access& access = context.store.access;
  if (request.all() != request.token_id().empty()) {
    return errors::kBadArgument.Because("name one token to revoke, or ask for all");
  }
  if (!access.tables().users.contains(request.user())) return errors::kUserNotFound;
  hf::TokenRevokeResponse response;
  if (request.all()) {
    User user = access.tables().users.at(request.user());
    user.serial = access.Revise();
    access.PutUser(request.user(), std::move(user));
    response.set_revoked(static_cast<std::int64_t>(access.EraseTokensOf(request.user())));
  } else {
    std::uint64_t id = 0;
    if (!absl::SimpleHexAtoi(request.token_id(), &id) || TokenIdText(id) != request.token_id() ||
        !access.TokensOf(request.user()).contains(id)) {
      return errors::kTokenNotFound.Because(
          fmt::format("user {} has no token with that id", Quoted(request.user())));
    }
    access.Revise();
    access.EraseToken(id);
    response.set_revoked(1);
  }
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
