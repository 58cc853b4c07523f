#include "core/store/access_tables.h"

#include "core/store/command.h"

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

std::string EncodeAccess(const AccessTables& tables) {
  std::string out;
  const auto text = [&](std::string_view bytes) { AppendSized(out, bytes); };
  const auto number = [&](auto value) { AppendVarint(out, static_cast<std::uint64_t>(value)); };
  number(tables.enabled);
  number(tables.revision);
  text(tables.signing_key);
  AppendAll(out, tables.users, [&](const auto& user) {
    text(user.first);
    text(user.second.password_hash);
    number(user.second.no_password);
    number(user.second.serial);
    AppendAll(out, user.second.roles, text);
  });
  AppendAll(out, tables.roles, [&](const auto& role) {
    text(role.first);
    AppendAll(out, role.second, [&](const auto& grant) {
      text(grant.first.first);
      text(grant.first.second);
      number(grant.second);
    });
  });
  AppendAll(out, tables.tenants, [&](const auto& tenant) {
    text(tenant.first);
    text(tenant.second.prefix);
    number(tenant.second.jailed);
    AppendQuotas(out, tenant.second.quotas);
  });
  AppendAll(out, tables.tokens, [&](const auto& token) {
    number(token.first);
    text(token.second.user);
    text(token.second.hash);
    AppendTime(out, token.second.expires);
  });
  AppendAll(out, tables.proxy_grants, [&](const auto& grant) {
    text(grant.first);
    text(grant.second);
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
      Permit& permit = role[pair()];
      permit = static_cast<Permit>(reader.Varint());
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
