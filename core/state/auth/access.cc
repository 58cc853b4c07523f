#include "core/state/auth/access.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/base/checksum.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
// The tables take about this many times the memory of their encoding.
constexpr std::size_t kMemoryFactor = 4;
}  // namespace

Access::Access() {
  Identity root;
  root.root = true;
  root_identity_ = std::make_shared<const Identity>(std::move(root));
}

AccessTables& Access::Edit() {
  ++generation_;
  rights_.clear();
  summary_.reset();
  return tables_;
}

AccessTables& Access::Revise() {
  ++tables_.revision;
  return Edit();
}

Result<IdentityPtr> Access::Identify(const Principal& principal) const {
  if (!tables_.enabled) return root_identity_;
  switch (principal.proof) {
    case Proof::kMember:
      return root_identity_;
    case Proof::kPassword:
      if (const User* user = FindIn(tables_.users, principal.user);
          user != nullptr && user->serial == principal.serial) {
        return RightsOf(principal.user);
      }
      return errors::kInvalidToken.Because("the user is gone, or its logins were ended");
    case Proof::kToken:
      if (const Token* token = FindIn(tables_.tokens, principal.serial);
          token != nullptr && token->user == principal.user) {
        if (IdentityPtr rights = RightsOf(principal.user)) return rights;
      }
      return errors::kInvalidToken.Because("the token has been revoked, or has expired");
    case Proof::kCertificate:
      return IdentifyCertificate(principal);
    case Proof::kNone:
      break;
  }
  return errors::kUserEmpty.Because("auth is on: show a token, a password or a certificate");
}

Result<IdentityPtr> Access::IdentifyCertificate(const Principal& principal) const {
  IdentityPtr rights = RightsOf(principal.user);
  const bool root = rights != nullptr && rights->root;
  for (const std::string& proxy : principal.proxies) {
    if (tables_.proxy_grants.contains({proxy, principal.user})) continue;
    if (!root && tables_.proxy_grants.contains({proxy, std::string(kAnyUser)})) continue;
    return errors::kPermissionDenied.Because(fmt::format(
        "{} has no grant to speak for the certificate of user {}",
        proxy.empty() ? "a proxy without credentials of its own" : "proxy " + Quoted(proxy),
        Quoted(principal.user)));
  }
  if (rights != nullptr) return rights;
  return errors::kPermissionDenied.Because(
      fmt::format("the certificate's name {} is not a user", Quoted(principal.user)));
}

IdentityPtr Access::RightsOf(std::string_view user) const {
  if (const IdentityPtr* known = FindIn(rights_, user)) return *known;
  const User* account = FindIn(tables_.users, user);
  if (account == nullptr) return nullptr;
  auto identity = std::make_shared<Identity>();
  identity->user = user;
  identity->root = account->roles.contains(kRoot);
  identity->roles.assign(account->roles.begin(), account->roles.end());
  for (const std::string& name : account->roles) {
    const Role* role = FindIn(tables_.roles, name);
    if (role == nullptr) continue;
    for (const auto& [keys, type] : *role) {
      const KeyRange range = KeyRange::FromWire(keys.first, keys.second);
      if (Allows(type, Right::kRead)) identity->readable.Add(range);
      if (Allows(type, Right::kWrite)) identity->writable.Add(range);
    }
  }
  if (const Tenant* tenant = FindIn(tables_.tenants, user); tenant != nullptr && !identity->root) {
    identity->prefix = tenant->prefix;
    identity->jailed = tenant->jailed;
    identity->quotas = tenant->quotas;
  }
  rights_.emplace(user, identity);
  return identity;
}

const Access::NamedTenant* Access::TenantOwning(std::string_view key) const {
  // No prefix begins with another, so only the nearest below can match.
  const auto& by_prefix = summary().by_prefix;
  auto nearest = by_prefix.upper_bound(key);
  if (nearest == by_prefix.begin()) return nullptr;
  --nearest;
  return key.starts_with(nearest->first) ? nearest->second : nullptr;
}

std::vector<KeyRange> Access::UnownedRanges() const {
  std::vector<KeyRange> ranges;
  std::string begin;
  for (const auto& [prefix, tenant] : summary().by_prefix) {
    if (begin < prefix) ranges.push_back({begin, std::string(prefix)});
    begin = KeyRange::WithPrefix(prefix).end;
    if (begin.empty()) return ranges;
  }
  ranges.push_back({begin, {}});
  return ranges;
}

const Access::Summary& Access::summary() const {
  if (summary_) return *summary_;
  Summary& summary = summary_.emplace(Summary{});
  for (const NamedTenant& tenant : tables_.tenants) {
    summary.by_prefix.emplace(tenant.second.prefix, &tenant);
  }
  for (const auto& [id, token] : tables_.tokens) {
    summary.next_token_expiry = std::min(summary.next_token_expiry, token.expires);
  }
  EncodeAccess(tables_, [&](bool tenant, std::string_view /*name*/, std::string_view row) {
    summary.bytes += row.size() * kMemoryFactor;
    std::uint64_t& digest = tenant ? summary.tenants_digest : summary.users_digest;
    digest = Checksum(row, digest);
  });
  return summary;
}
}  // namespace holdfast
