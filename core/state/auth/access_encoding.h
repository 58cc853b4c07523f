#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/state/auth/access_tables.h"
#include "core/state/auth/encoded_rows.h"

// The stored format of the access tables: the settings, and then five lists of rows.
namespace holdfast {
enum class AccessList : std::uint8_t { kSettings, kUsers, kRoles, kTenants, kTokens, kProxyGrants };

struct AccessPage {
  AccessList list;
  std::optional<std::size_t> count;  // The list's rows, if this is its first page.
  RowPage rows;

  // All the pages, appended in order, are the encoding of the tables.
  void AppendTo(std::string& out) const;
  // A name for one of its rows that holds no secret.
  [[nodiscard]] std::string NameOf(std::string_view row) const;
};

// The encoding of tables that change. Whoever changes a row invalidates it here.
struct AccessEncoding {
  EncodedRows<ByName<User>> users;
  EncodedRows<ByName<Role>> roles;
  EncodedRows<ByName<Tenant>> tenants;
  EncodedRows<decltype(AccessTables::tokens)> tokens;
  EncodedRows<decltype(AccessTables::proxy_grants)> proxy_grants;

  // These first encode what has been invalidated.
  std::size_t RowBytes(const AccessTables& tables);
  std::vector<AccessPage> Pages(const AccessTables& tables);

 private:
  void Refresh(const AccessTables& tables);
};

std::optional<AccessTables> DecodeAccess(std::string_view encoded);
}  // namespace holdfast
