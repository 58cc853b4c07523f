#pragma once
#include <set>
#include <string>
#include <string_view>

#include "core/api/tenant.pb.h"
#include "core/state/auth/access_tables.h"

// Converts between a tenant's definition and its rows in the access tables. The rules are part of
// what a log entry does, so they may never change.
namespace holdfast {
constexpr std::size_t kMaxTenantPrefixes = 16;

// What the tables hold of one tenant, apart from its secrets.
struct TenantRows {
  Tenant tenant;
  Role role;
  decltype(User::roles) roles;

  // Whether its user holds its role, and that role may read and write its prefixes.
  [[nodiscard]] bool HasOwnGrants(const std::string& name) const;
};

// Whichever of the three rows exist under this name.
TenantRows RowsOf(const AccessTables& tables, const std::string& name);
// Checks all that does not depend on other tenants, users or roles.
Result<TenantRows> RowsFrom(const holdfastpb::TenantDefinition& definition);
// Its lists are sorted, so rows that mean the same give the same bytes.
holdfastpb::TenantDefinition DefinitionOf(const std::string& name, const TenantRows& rows);

Role::key_type PrefixKeys(std::string_view prefix);
holdfastpb::KeyGrant DescribeGrant(const Role::value_type& grant);

Status CheckTenantName(std::string_view name);
// Checks their number and lengths, that they do not overlap each other, and that a jail has one.
Status CheckPrefixes(const Tenant& tenant);
Status CheckQuotaSigns(const Quotas& quotas);
}  // namespace holdfast
