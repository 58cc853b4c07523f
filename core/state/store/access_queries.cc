#include "core/state/store/access_queries.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/parse.h"
#include "core/base/logger.h"
#include "core/state/store/tenant_plan.h"
#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
constexpr std::size_t kRowsOfTenant = 8;

void DescribeTokenForLog(std::uint64_t id, const Token& token, ClusterTime now,
                         holdfastpb::Token& out) {
  out.set_id(TokenIdText(id));
  out.set_user(token.user);
  if (token.expires == ClusterTime::max()) return;
  out.set_ttl(std::max(std::chrono::ceil<std::chrono::seconds>(token.expires - now), 1s).count());
}

void AddGrant(const ProxyGrant& grant, holdfastpb::ProxyGrantsResponse& out) {
  holdfastpb::ProxyGrantsResponse::Grant& listed = *out.add_grants();
  listed.set_proxy(grant.first);
  listed.set_user(grant.second);
}

void AddAllGrants(const AccessTables& tables, const std::string& user, holdfastpb::Tenant& out) {
  const Role everything{{PrefixKeys(""), PermissionType::kReadWrite}};
  for (const std::string& name : tables.users.at(user).roles) {
    const Role* role = name == kRoot ? &everything : FindIn(tables.roles, name);
    if (role == nullptr) continue;
    for (const Role::value_type& held : *role) {
      const holdfastpb::KeyGrant grant = DescribeGrant(held);
      holdfastpb::HeldGrant& listed = *out.add_all_grants();
      listed.set_role(name);
      listed.set_permission(grant.permission());
      listed.set_key(grant.key());
      listed.set_prefix(grant.prefix());
      listed.set_range_end(grant.range_end());
    }
  }
}

Result<std::string> PlanOnly(const Store& store, std::string_view bytes) {
  holdfastpb::TenantApplyRequest request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  HOLDFAST_ASSIGN(const TenantPlan plan, PlanTenants(store, request));
  return plan.report.SerializeAsString();
}

Result<std::string> GetUser(const AccessTables& tables, std::string_view bytes) {
  pb::AuthUserGetRequest request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  const User* user = FindIn(tables.users, request.name());
  if (user == nullptr) return errors::kUserNotFound;
  pb::AuthUserGetResponse response;
  for (const std::string& role : user->roles) response.add_roles(role);
  return response.SerializeAsString();
}

Result<std::string> GetRole(const AccessTables& tables, std::string_view bytes) {
  pb::AuthRoleGetRequest request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  const Role* role = FindIn(tables.roles, request.role());
  if (role == nullptr) return errors::kRoleNotFound;
  const Role everything{{{"", std::string(1, '\0')}, PermissionType::kReadWrite}};
  pb::AuthRoleGetResponse response;
  for (const auto& [keys, type] : request.role() == kRoot ? everything : *role) {
    authpb::Permission& listed = *response.add_perm();
    listed.set_permtype(static_cast<authpb::Permission::Type>(type));
    listed.set_key(keys.first);
    listed.set_range_end(keys.second);
  }
  return response.SerializeAsString();
}

Result<std::string> GetTenant(const Store& store, std::string_view bytes, ClusterTime now) {
  holdfastpb::TenantGetRequest request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  if (!store.access.tables().tenants.contains(request.name())) return NoSuchTenant(request.name());
  holdfastpb::TenantResponse response;
  *response.mutable_tenant() = DescribeTenant(store, request.name(), now);
  return response.SerializeAsString();
}

// Fills in the first grant that allows it, and says so in words.
std::string FindGrant(const AccessTables& tables, const Identity& who, Right right,
                      const std::string& key, holdfastpb::ExplainResponse& out) {
  if (who.root) {
    out.set_role(std::string(kRoot));
    return "it has the root role";
  }
  for (const std::string& name : who.roles) {
    const Role* role = FindIn(tables.roles, name);
    if (role == nullptr) continue;
    for (const auto& [keys, type] : *role) {
      const KeyRange range = KeyRange::FromWire(keys.first, keys.second);
      if (!Allows(type, right) || !range.Contains(key)) continue;
      out.set_role(name);
      out.set_key(keys.first);
      out.set_range_end(keys.second);
      const char* rights = right == Right::kRead ? "read" : "write";
      return fmt::format("role {} grants {} on {}", Quoted(name),
                         type == PermissionType::kReadWrite ? "read and write" : rights,
                         DescribeKeys(range));
    }
  }
  return "no grant allows it";
}

Result<std::string> Explain(const Access& access, std::string_view bytes) {
  holdfastpb::ExplainRequest request;
  HOLDFAST_TRY(ParseMessage(bytes, request));
  if (request.key().empty()) return errors::kEmptyKey;
  const IdentityPtr who = access.RightsOf(request.user());
  if (who == nullptr) return errors::kUserNotFound;
  const std::string key = std::string(who->jail()) + request.key();
  holdfastpb::ExplainResponse response;
  const std::string reason = FindGrant(
      access.tables(), *who, request.write() ? Right::kWrite : Right::kRead, key, response);
  response.set_allowed(!response.role().empty());
  response.set_explanation(fmt::format(
      "user {} {} {} key {}{}: {}{}", Quoted(who->user), response.allowed() ? "may" : "may not",
      request.write() ? "write" : "read", Quoted(request.key()),
      who->jailed ? fmt::format(" (stored as {})", Quoted(key)) : "", reason,
      access.tables().enabled ? "" : " (but auth is off, so anybody may)"));
  return response.SerializeAsString();
}
}  // namespace

Error NoSuchTenant(std::string_view name) {
  return errors::kTenantNotFound.Because("there is no tenant " + Quoted(name));
}

void DescribeTenantForLog(const Store& store, const std::string& name, ClusterTime now,
                          holdfastpb::Tenant& out) {
  const AccessTables& tables = store.access.tables();
  const Tenant& tenant = tables.tenants.at(name);
  out.set_name(name);
  out.set_prefix(tenant.prefix);
  out.set_jail(tenant.jailed);
  out.set_max_bytes(tenant.quotas.max_bytes);
  out.set_max_keys(tenant.quotas.max_keys);
  out.set_max_watches(tenant.quotas.max_watches);
  out.set_max_leases(tenant.quotas.max_leases);
  out.set_rate(tenant.quotas.rate);
  if (const Role* role = FindIn(tables.roles, name)) {
    for (const auto& [keys, type] : *role) {
      const bool prefix = KeyRange::WithPrefix(keys.first).WireEnd() == keys.second;
      if (prefix && type == PermissionType::kRead) out.add_read_prefixes(keys.first);
    }
  }
  out.set_has_password(!tables.users.at(name).password_hash.empty());
  for (const std::uint64_t id : store.access.TokensOf(name)) {
    DescribeTokenForLog(id, tables.tokens.at(id), now, *out.add_tokens());
  }
  const Totals used = UsageOf(store, tenant);
  out.set_used_bytes(used.bytes);
  out.set_used_keys(used.keys);
  out.set_used_leases(store.leases.OwnedBy(name));
  Revision compacted;
  for (const std::string_view own : tenant.prefixes()) {
    compacted =
        std::max(compacted, store.keys->compact_revisions().Highest(KeyRange::WithPrefix(own)));
  }
  out.set_compacted_revision(Raw(compacted));
}

holdfastpb::Tenant DescribeTenant(const Store& store, const std::string& name, ClusterTime now) {
  const AccessTables& tables = store.access.tables();
  holdfastpb::Tenant out;
  DescribeTenantForLog(store, name, now, out);
  out.set_history_bytes(UsageOf(store, tables.tenants.at(name)).history());
  holdfastpb::TenantDefinition definition = DefinitionOf(name, RowsOf(tables, name));
  out.mutable_read_prefixes()->Swap(definition.mutable_read_prefixes());
  out.mutable_write_prefixes()->Swap(definition.mutable_write_prefixes());
  out.mutable_grants()->Swap(definition.mutable_grants());
  out.mutable_roles()->Swap(definition.mutable_roles());
  AddAllGrants(tables, name, out);
  out.clear_tokens();
  for (const std::uint64_t id : store.access.TokensOf(name)) {
    *out.add_tokens() = DescribeToken(id, tables.tokens.at(id), now);
  }
  return out;
}

holdfastpb::Token DescribeToken(std::uint64_t id, const Token& token, ClusterTime now) {
  holdfastpb::Token out;
  DescribeTokenForLog(id, token, now, out);
  out.set_label(token.label);
  out.set_created(token.created);
  out.set_read_only(token.read_only);
  if (token.issued_by != 0) out.set_issued_by(TokenIdText(token.issued_by));
  return out;
}

std::string ListProxyGrants(const AccessTables& tables) {
  holdfastpb::ProxyGrantsResponse response;
  for (const ProxyGrant& grant : tables.proxy_grants) AddGrant(grant, response);
  return response.SerializeAsString();
}

template <typename Table, typename Key, typename Visit>
void AccessQuery::VisitSlice(const Table& table, Key& next, const Visit& visit) {
  auto element = table.lower_bound(next);
  for (std::size_t rows = 0; element != table.end() && rows < kRowsPerStep; ++element) {
    rows += visit(*element);
  }
  done_ = element == table.end();
  if (!done_) next = KeyOf<Table>(*element);
}

Result<std::string> AccessQuery::ListTokens(const Access& access, ClusterTime now) {
  holdfastpb::TokenListRequest request;
  HOLDFAST_TRY(ParseMessage(request_, request));
  const auto& tokens = access.tables().tokens;
  holdfastpb::TokenListResponse response;
  if (request.user().empty()) {
    VisitSlice(tokens, next_token_, [&](const auto& token) {
      *response.add_tokens() = DescribeToken(token.first, token.second, now);
      return 1;
    });
  } else {
    if (!access.tables().users.contains(request.user())) return errors::kUserNotFound;
    VisitSlice(access.TokensOf(request.user()), next_token_, [&](std::uint64_t id) {
      *response.add_tokens() = DescribeToken(id, tokens.at(id), now);
      return 1;
    });
  }
  return response.SerializeAsString();
}

Result<std::string> AccessQuery::ExportTenants(const AccessTables& tables) {
  holdfastpb::TenantGetRequest request;
  HOLDFAST_TRY(ParseMessage(request_, request));
  holdfastpb::TenantExportResponse response;
  const auto add = [&](const std::string& name) {
    const TenantRows rows = RowsOf(tables, name);
    *response.add_tenants() = DefinitionOf(name, rows);
    return kRowsOfTenant + rows.role.size();
  };
  if (request.name().empty()) {
    VisitSlice(tables.tenants, next_name_, [&](const auto& tenant) { return add(tenant.first); });
  } else {
    if (!tables.tenants.contains(request.name())) return NoSuchTenant(request.name());
    add(request.name());
  }
  return response.SerializeAsString();
}

Result<std::string> AccessQuery::Step(const Store& store, ClusterTime now) {
  done_ = true;
  const AccessTables& tables = store.access.tables();
  switch (method_) {
    case Method::kAuthStatus: {
      pb::AuthStatusResponse response;
      response.set_enabled(tables.enabled);
      response.set_authrevision(tables.revision);
      return response.SerializeAsString();
    }
    case Method::kUserList: {
      pb::AuthUserListResponse response;
      VisitSlice(tables.users, next_name_, [&](const auto& user) {
        response.add_users(user.first);
        return 1;
      });
      return response.SerializeAsString();
    }
    case Method::kRoleList: {
      pb::AuthRoleListResponse response;
      VisitSlice(tables.roles, next_name_, [&](const auto& role) {
        response.add_roles(role.first);
        return 1;
      });
      return response.SerializeAsString();
    }
    case Method::kTenantList: {
      holdfastpb::TenantListResponse response;
      VisitSlice(tables.tenants, next_name_, [&](const auto& tenant) {
        holdfastpb::Tenant& listed = *response.add_tenants();
        listed = DescribeTenant(store, tenant.first, now);
        return kRowsOfTenant * tenant.second.prefixes().size() +
               static_cast<std::size_t>(listed.tokens_size() + listed.all_grants_size());
      });
      return response.SerializeAsString();
    }
    case Method::kUserGet:
      return GetUser(tables, request_);
    case Method::kRoleGet:
      return GetRole(tables, request_);
    case Method::kTenantGet:
      return GetTenant(store, request_, now);
    case Method::kTenantPlan:
      return PlanOnly(store, request_);
    case Method::kTenantExport:
      return ExportTenants(tables);
    case Method::kTokenList:
      return ListTokens(store.access, now);
    case Method::kProxyGrants: {
      holdfastpb::ProxyGrantsResponse response;
      VisitSlice(tables.proxy_grants, next_grant_, [&](const ProxyGrant& grant) {
        AddGrant(grant, response);
        return 1;
      });
      return response.SerializeAsString();
    }
    case Method::kExplain:
      return Explain(store.access, request_);
    default:
      return Error(Code::kUnimplemented, "holdfast: not a question about access");
  }
}
}  // namespace holdfast
