#include "core/state/auth/access_tables.h"

#include "core/state/command/command.h"

namespace holdfast {
namespace {
// A count, and then the items.
template <typename Items, typename Append>
void AppendAll(std::string& out, const Items& items, const Append& append) {
  AppendVarint(out, items.size());
  for (const auto& item : items) append(item);
}

template <typename Read>
void ReadAll(ByteReader& reader, const Read& read) {
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) read();
}
}  // namespace

std::string EncodeAccess(const AccessTables& tables, AccessRowVisitor visit) {
  std::string out;
  const auto text = [&](std::string_view bytes) { AppendSized(out, bytes); };
  const auto number = [&](auto value) { AppendVarint(out, static_cast<std::uint64_t>(value)); };
  // `append` returns the row's name.
  const auto rows = [&](const auto& items, bool tenant, const auto& append) {
    AppendAll(out, items, [&](const auto& item) {
      const std::size_t start = out.size();
      const std::string name = append(item.first, item.second);
      visit(tenant, name, std::string_view(out).substr(start));
    });
  };
  number(tables.enabled);
  number(tables.revision);
  text(tables.signing_key);
  visit(false, "auth settings", out);
  rows(tables.users, false, [&](const std::string& name, const User& user) {
    text(name);
    text(user.password_hash);
    number(user.no_password);
    number(user.serial);
    AppendAll(out, user.roles, text);
    return name;
  });
  rows(tables.roles, false, [&](const std::string& name, const Role& role) {
    text(name);
    AppendAll(out, role, [&](const auto& grant) {
      text(grant.first.first);
      text(grant.first.second);
      number(grant.second);
    });
    return "role " + name;
  });
  rows(tables.tenants, true, [&](const std::string& name, const Tenant& tenant) {
    text(name);
    text(tenant.prefix);
    number(tenant.jailed);
    AppendQuotas(out, tenant.quotas);
    return name;
  });
  rows(tables.tokens, false, [&](std::uint64_t id, const Token& token) {
    number(id);
    text(token.user);
    text(token.hash);
    AppendTime(out, token.expires);
    return "token " + TokenIdText(id);
  });
  rows(tables.proxy_grants, false, [&](const std::string& proxy, const std::string& user) {
    text(proxy);
    text(user);
    return "proxy " + proxy;
  });
  return out;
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
    user = {text(), reader.Varint() != 0, reader.Varint(), {}};
    ReadAll(reader, [&] { user.roles.insert(text()); });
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
    tenant = {text(), reader.Varint() != 0, ReadQuotas(reader)};
  });
  ReadAll(reader, [&] {
    Token& token = tables.tokens[reader.Varint()];
    token = {text(), text(), ReadTime(reader)};
  });
  ReadAll(reader, [&] { tables.proxy_grants.insert(pair()); });
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return tables;
}
}  // namespace holdfast
