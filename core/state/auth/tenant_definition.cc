#include "core/state/auth/tenant_definition.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/api/errors.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::size_t kMaxNameBytes = 64;
constexpr std::size_t kMaxPrefixBytes = 1024;
// By PermissionType.
constexpr std::array<std::string_view, 3> kPermissionNames{"read", "write", "readwrite"};

void AddPermission(Role& role, Role::key_type keys, PermissionType type) {
  PermissionType& held = role.try_emplace(std::move(keys), type).first->second;
  if (held != type) held = PermissionType::kReadWrite;
}

Status AddKeyGrant(Role& role, const holdfastpb::KeyGrant& grant) {
  const auto* const name = std::ranges::find(kPermissionNames, grant.permission());
  if (name == kPermissionNames.end()) {
    return errors::kBadArgument.Because("a grant's permission is read, write or readwrite, not " +
                                        Quoted(grant.permission()));
  }
  if (grant.prefix() && !grant.range_end().empty()) {
    return errors::kBadArgument.Because("a grant has prefix or range_end, not both");
  }
  if (grant.key().empty() && !grant.prefix() && grant.range_end().empty()) {
    return errors::kBadArgument.Because("a grant needs a key");
  }
  Role::key_type keys =
      grant.prefix() ? PrefixKeys(grant.key()) : Role::key_type(grant.key(), grant.range_end());
  if (KeyRange::FromWire(keys.first, keys.second).empty()) {
    return errors::kBadArgument.Because(
        fmt::format("the grant from {} ends before it begins", Quoted(grant.key())));
  }
  AddPermission(role, std::move(keys),
                static_cast<PermissionType>(name - kPermissionNames.begin()));
  return {};
}
}  // namespace

Role::key_type PrefixKeys(std::string_view prefix) {
  const KeyRange range = KeyRange::WithPrefix(prefix);
  return {range.WireKey(), range.WireEnd()};
}

holdfastpb::KeyGrant DescribeGrant(const Role::value_type& grant) {
  const auto& [key, range_end] = grant.first;
  holdfastpb::KeyGrant described;
  described.set_permission(
      std::string(kPermissionNames.at(static_cast<std::size_t>(grant.second))));
  const bool all_keys = grant.first == PrefixKeys("");
  described.set_prefix(all_keys || KeyRange::WithPrefix(key).WireEnd() == range_end);
  if (!all_keys) described.set_key(key);
  if (!described.prefix()) described.set_range_end(range_end);
  return described;
}

Status CheckTenantName(std::string_view name) {
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("._-@").find(c) != std::string_view::npos;
  };
  if (!name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, plain)) return {};
  return errors::kBadArgument.Because("a tenant's name is 1 to 64 letters, digits and . _ - @");
}

Status CheckPrefixes(const Tenant& tenant) {
  auto prefixes = tenant.prefixes();
  if (prefixes.size() > kMaxTenantPrefixes) {
    return errors::kBadArgument.Because(
        fmt::format("a tenant owns at most {} prefixes", kMaxTenantPrefixes));
  }
  if (tenant.jailed && prefixes.size() > 1) {
    return errors::kBadArgument.Because("a jailed tenant has one prefix, and no write prefixes");
  }
  std::ranges::sort(prefixes);
  for (std::size_t i = 0; i < prefixes.size(); ++i) {
    if (prefixes[i].empty() || prefixes[i].size() > kMaxPrefixBytes) {
      return errors::kBadArgument.Because("a tenant needs a prefix of 1 to 1024 bytes");
    }
    if (i > 0 && prefixes[i].starts_with(prefixes[i - 1])) {
      return errors::kBadArgument.Because(fmt::format(
          "its prefixes {} and {} overlap", Quoted(prefixes[i - 1]), Quoted(prefixes[i])));
    }
  }
  return {};
}

Status CheckQuotaSigns(const Quotas& quotas) {
  const std::int64_t least = std::min(
      {quotas.max_bytes, quotas.max_keys, quotas.max_watches, quotas.max_leases, quotas.rate});
  if (least >= 0) return {};
  return errors::kBadArgument.Because("a quota cannot be negative; 0 means no limit");
}

bool TenantRows::HasOwnGrants(const std::string& name) const {
  return roles.contains(name) && std::ranges::all_of(tenant.prefixes(), [&](auto prefix) {
           const PermissionType* type = FindIn(role, PrefixKeys(prefix));
           return type != nullptr && *type == PermissionType::kReadWrite;
         });
}

TenantRows RowsOf(const AccessTables& tables, const std::string& name) {
  TenantRows rows;
  if (const Tenant* tenant = FindIn(tables.tenants, name)) rows.tenant = *tenant;
  if (const Role* role = FindIn(tables.roles, name)) rows.role = *role;
  if (const User* user = FindIn(tables.users, name)) rows.roles = user->roles;
  return rows;
}

Result<TenantRows> RowsFrom(const holdfastpb::TenantDefinition& definition) {
  TenantRows rows;
  std::set<std::string> further(definition.write_prefixes().begin(),
                                definition.write_prefixes().end());
  if (!definition.prefix().empty()) further.erase(definition.prefix());
  rows.tenant = {definition.prefix(),
                 definition.jail(),
                 {definition.max_bytes(), definition.max_keys(), definition.max_watches(),
                  definition.max_leases(), definition.rate()},
                 {further.begin(), further.end()}};
  HOLDFAST_TRY(CheckPrefixes(rows.tenant));
  HOLDFAST_TRY(CheckQuotaSigns(rows.tenant.quotas));
  for (const std::string_view prefix : rows.tenant.prefixes()) {
    AddPermission(rows.role, PrefixKeys(prefix), PermissionType::kReadWrite);
  }
  for (const std::string& prefix : definition.read_prefixes()) {
    if (prefix.empty()) return errors::kBadArgument.Because("a prefix to read cannot be empty");
    AddPermission(rows.role, PrefixKeys(prefix), PermissionType::kRead);
  }
  for (const holdfastpb::KeyGrant& grant : definition.grants()) {
    HOLDFAST_TRY(AddKeyGrant(rows.role, grant));
  }
  rows.roles.insert(definition.roles().begin(), definition.roles().end());
  rows.roles.insert(definition.name());
  return rows;
}

holdfastpb::TenantDefinition DefinitionOf(const std::string& name, const TenantRows& rows) {
  const Tenant& tenant = rows.tenant;
  holdfastpb::TenantDefinition definition;
  definition.set_name(name);
  definition.set_prefix(tenant.prefix);
  for (const std::string& prefix : tenant.further_prefixes) definition.add_write_prefixes(prefix);
  const auto owned = tenant.prefixes();
  for (const Role::value_type& held : rows.role) {
    holdfastpb::KeyGrant grant = DescribeGrant(held);
    const bool on_prefix = grant.prefix() && !grant.key().empty();
    if (on_prefix && std::ranges::find(owned, grant.key()) != owned.end()) continue;
    if (on_prefix && held.second == PermissionType::kRead) {
      definition.add_read_prefixes(grant.key());
    } else if (!KeyRange::FromWire(held.first.first, held.first.second).empty()) {
      *definition.add_grants() = std::move(grant);
    }
  }
  for (const std::string& role : rows.roles) {
    if (role != name) definition.add_roles(role);
  }
  definition.set_jail(tenant.jailed);
  definition.set_max_bytes(tenant.quotas.max_bytes);
  definition.set_max_keys(tenant.quotas.max_keys);
  definition.set_max_watches(tenant.quotas.max_watches);
  definition.set_max_leases(tenant.quotas.max_leases);
  definition.set_rate(tenant.quotas.rate);
  return definition;
}
}  // namespace holdfast
