#include "core/state/auth/access_encoding.h"

#include <utility>

#include "core/state/command/command.h"

namespace holdfast {
namespace {
// The flags of a user.
constexpr std::uint64_t kNoPassword = 1;
constexpr std::uint64_t kHasEndedLogins = 2;
// The flags of a tenant's row.
constexpr std::uint64_t kJailed = 1;
constexpr std::uint64_t kHasFurtherPrefixes = 2;

template <typename Number>
void AppendAsVarint(std::string& out, Number number) {
  AppendVarint(out, static_cast<std::uint64_t>(number));
}

std::string EncodeSettings(const AccessTables& tables) {
  std::string out;
  AppendAsVarint(out, tables.enabled);
  AppendVarint(out, tables.revision);
  AppendSized(out, tables.signing_key);
  return out;
}

void AppendUserRow(std::string& out, const ByName<User>::value_type& named) {
  const auto& [name, user] = named;
  AppendSized(out, name);
  AppendSized(out, user.password_hash);
  AppendVarint(out, (user.no_password ? kNoPassword : 0) |
                        (user.ended_logins.empty() ? 0 : kHasEndedLogins));
  AppendVarint(out, user.serial);
  AppendVarint(out, user.roles.size());
  for (const std::string& role : user.roles) AppendSized(out, role);
  if (user.ended_logins.empty()) return;
  AppendVarint(out, user.ended_logins.size());
  for (const auto& [id, expires] : user.ended_logins) {
    AppendFixed(out, id);
    AppendTime(out, expires);
  }
}

void AppendRoleRow(std::string& out, const ByName<Role>::value_type& named) {
  AppendSized(out, named.first);
  AppendVarint(out, named.second.size());
  for (const auto& [keys, type] : named.second) {
    AppendSized(out, keys.first);
    AppendSized(out, keys.second);
    AppendAsVarint(out, type);
  }
}

void AppendTenantRow(std::string& out, const ByName<Tenant>::value_type& named) {
  const auto& [name, tenant] = named;
  AppendSized(out, name);
  AppendSized(out, tenant.prefix);
  const bool several = !tenant.further_prefixes.empty();
  AppendVarint(out, (tenant.jailed ? kJailed : 0) | (several ? kHasFurtherPrefixes : 0));
  AppendQuotas(out, tenant.quotas);
  if (!several) return;
  AppendVarint(out, tenant.further_prefixes.size());
  for (const std::string& prefix : tenant.further_prefixes) AppendSized(out, prefix);
}

void AppendTokenRow(std::string& out, const std::pair<const std::uint64_t, Token>& numbered) {
  const auto& [id, token] = numbered;
  AppendVarint(out, id);
  // No user's name is empty, so an empty one marks the fields that older tokens lack.
  if (token.created != 0 || !token.label.empty() || token.read_only || token.issued_by != 0) {
    AppendSized(out, "");
    AppendAsVarint(out, token.created);
    AppendSized(out, token.label);
    AppendAsVarint(out, token.read_only);
    AppendVarint(out, token.issued_by);
  }
  AppendSized(out, token.user);
  AppendSized(out, token.hash);
  AppendTime(out, token.expires);
}

void AppendGrantRow(std::string& out, const ProxyGrant& grant) {
  AppendSized(out, grant.first);
  AppendSized(out, grant.second);
}

// A count, and then the items.
template <typename Read>
void ReadAll(ByteReader& reader, const Read& read) {
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) read();
}
}  // namespace

void AccessPage::AppendTo(std::string& out) const {
  if (count) AppendVarint(out, *count);
  ForEachRow(rows, [&](std::string_view row) { out.append(row); });
}

std::string AccessPage::NameOf(std::string_view row) const {
  ByteReader reader(row);
  switch (list) {
    case AccessList::kSettings:
      return "auth settings";
    case AccessList::kRoles:
      return std::string("role ").append(reader.Sized());
    case AccessList::kTokens:
      return "token " + TokenIdText(reader.Varint());
    case AccessList::kProxyGrants:
      return std::string("proxy ").append(reader.Sized());
    case AccessList::kUsers:
    case AccessList::kTenants:
      break;
  }
  return std::string(reader.Sized());
}

void AccessEncoding::Refresh(const AccessTables& tables) {
  users.Refresh(tables.users, AppendUserRow);
  roles.Refresh(tables.roles, AppendRoleRow);
  tenants.Refresh(tables.tenants, AppendTenantRow);
  tokens.Refresh(tables.tokens, AppendTokenRow);
  proxy_grants.Refresh(tables.proxy_grants, AppendGrantRow);
}

std::size_t AccessEncoding::RowBytes(const AccessTables& tables) {
  Refresh(tables);
  return EncodeSettings(tables).size() + users.bytes() + roles.bytes() + tenants.bytes() +
         tokens.bytes() + proxy_grants.bytes();
}

std::vector<AccessPage> AccessEncoding::Pages(const AccessTables& tables) {
  Refresh(tables);
  std::string settings;
  AppendSized(settings, EncodeSettings(tables));
  std::vector<AccessPage> pages{
      {AccessList::kSettings, std::nullopt, std::make_shared<const std::string>(settings)}};
  const auto add = [&](AccessList list, const auto& rows, std::optional<std::size_t> count) {
    for (const auto& page : rows.pages()) {
      pages.push_back({list, std::exchange(count, std::nullopt), page.second});
    }
  };
  add(AccessList::kUsers, users, tables.users.size());
  add(AccessList::kRoles, roles, tables.roles.size());
  add(AccessList::kTenants, tenants, tables.tenants.size());
  add(AccessList::kTokens, tokens, tables.tokens.size());
  add(AccessList::kProxyGrants, proxy_grants, tables.proxy_grants.size());
  return pages;
}

std::optional<AccessTables> DecodeAccess(std::string_view encoded) {
  ByteReader reader(encoded);
  const auto text = [&] { return std::string(reader.Sized()); };
  // Braces, unlike a call's arguments, are evaluated in order.
  const auto pair = [&] { return std::pair{text(), text()}; };
  AccessTables tables;
  tables.enabled = reader.Varint() != 0;
  tables.revision = reader.Varint();
  tables.signing_key = text();
  ReadAll(reader, [&] {
    User& user = tables.users[text()];
    std::string password_hash = text();
    const std::uint64_t flags = reader.Varint();
    user = {std::move(password_hash), (flags & kNoPassword) != 0, reader.Varint(), {}};
    ReadAll(reader, [&] { user.roles.insert(text()); });
    if ((flags & kHasEndedLogins) == 0) return;
    ReadAll(reader, [&] {
      ClusterTime& expires = user.ended_logins[reader.Fixed<std::uint64_t>()];
      expires = ReadTime(reader);
    });
  });
  ReadAll(reader, [&] {
    Role& role = tables.roles[text()];
    ReadAll(reader, [&] {
      PermissionType& type = role[pair()];
      type = static_cast<PermissionType>(reader.Varint());
    });
  });
  ReadAll(reader, [&] {
    Tenant& tenant = tables.tenants[text()];
    tenant.prefix = text();
    const std::uint64_t flags = reader.Varint();
    tenant.jailed = (flags & kJailed) != 0;
    tenant.quotas = ReadQuotas(reader);
    if ((flags & kHasFurtherPrefixes) == 0) return;
    ReadAll(reader, [&] { tenant.further_prefixes.push_back(text()); });
  });
  ReadAll(reader, [&] {
    Token& token = tables.tokens[reader.Varint()];
    token.user = text();
    if (token.user.empty()) {
      token.created = static_cast<std::int64_t>(reader.Varint());
      token.label = text();
      token.read_only = reader.Varint() != 0;
      token.issued_by = reader.Varint();
      token.user = text();
    }
    token.hash = text();
    token.expires = ReadTime(reader);
  });
  ReadAll(reader, [&] { tables.proxy_grants.insert(pair()); });
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return tables;
}
}  // namespace holdfast
