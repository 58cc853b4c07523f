#include "core/state/auth/access.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/checksum.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
// The tables take about this many times the memory of their encoding.
constexpr std::size_t kMemoryFactor = 4;

// The second names of the pairs that begin with `first`.
template <typename Pairs>
std::vector<std::string> PairedWith(const Pairs& pairs, const std::string& first) {
  std::vector<std::string> names;
  for (auto pair = pairs.lower_bound(std::pair(first, std::string()));
       pair != pairs.end() && pair->first == first; ++pair) {
    names.push_back(pair->second);
  }
  return names;
}
}  // namespace

Access::Access(AccessTables tables) : tables_(std::move(tables)) {
  Identity root;
  root.root = true;
  root_identity_ = std::make_shared<const Identity>(std::move(root));

  for (const auto& [name, user] : tables_.users) {
    for (const std::string& role : user.roles) holders_.emplace(role, name);
  }
  for (const NamedTenant& tenant : tables_.tenants) IndexTenant(tenant);
  for (const auto& [id, token] : tables_.tokens) IndexToken(id, token);
  for (const auto& [proxy, user] : tables_.proxy_grants) grants_by_user_.emplace(user, proxy);
}

void Access::NoteChange() {
  ++generation_;
  bytes_.reset();
  digests_.reset();
}

void Access::NoteChangeTo(const std::string& user) {
  NoteChange();
  rights_.erase(user);
  read_only_rights_.erase(user);
  changes_.emplace_back(generation_, user);
  if (changes_.size() <= kMaxChanges) return;
  changes_known_since_ = changes_.front().first;
  changes_.pop_front();
}

void Access::NoteChangeToRole(const std::string& role) {
  encoding_.roles.Invalidate(role);
  NoteChange();
  for (const std::string& user : PairedWith(holders_, role)) NoteChangeTo(user);
}

void Access::NoteChangeToAll() {
  NoteChange();
  changes_.clear();
  changes_known_since_ = generation_;
}

std::optional<std::vector<std::string>> Access::ChangedSince(std::uint64_t generation) const {
  if (generation < changes_known_since_) return std::nullopt;
  std::vector<std::string> users;
  for (auto change = changes_.rbegin(); change != changes_.rend() && change->first > generation;
       ++change) {
    users.push_back(change->second);
  }
  std::sort(users.begin(), users.end());
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

std::uint64_t Access::Revise() {
  NoteChange();
  return ++tables_.revision;
}

void Access::Enable(std::string signing_key) {
  tables_.enabled = true;
  tables_.signing_key = std::move(signing_key);
  NoteChangeToAll();
}

void Access::Disable() {
  tables_.enabled = false;
  NoteChangeToAll();
}

void Access::PutUser(const std::string& name, User user) {
  User& stored = tables_.users[name];
  for (const std::string& role : stored.roles) holders_.erase({role, name});
  stored = std::move(user);
  for (const std::string& role : stored.roles) holders_.emplace(role, name);
  encoding_.users.Invalidate(name);
  NoteChangeTo(name);
}

void Access::EraseUser(const std::string& name) {
  PutUser(name, {});  // Takes its roles out of the index.
  tables_.users.erase(name);
  EraseTenant(name);
  EraseTokensOf(name);
  for (const std::string& user : PairedWith(tables_.proxy_grants, name))
    EraseProxyGrant({name, user});
  for (const std::string& proxy : PairedWith(grants_by_user_, name)) EraseProxyGrant({proxy, name});
}

void Access::PutRole(const std::string& name, Role role) {
  tables_.roles[name] = std::move(role);
  NoteChangeToRole(name);
}

void Access::SetPermission(const std::string& role, const Role::key_type& keys,
                           std::optional<PermissionType> type) {
  if (type) {
    tables_.roles.at(role)[keys] = *type;
  } else {
    tables_.roles.at(role).erase(keys);
  }
  NoteChangeToRole(role);
}

void Access::EraseRole(const std::string& name) {
  tables_.roles.erase(name);
  NoteChangeToRole(name);
  for (const std::string& user : PairedWith(holders_, name)) {
    tables_.users.at(user).roles.erase(name);
    holders_.erase({name, user});
    encoding_.users.Invalidate(user);
  }
}

void Access::PutTenant(const std::string& name, Tenant tenant) {
  EraseTenant(name);
  IndexTenant(*tables_.tenants.emplace(name, std::move(tenant)).first);
  encoding_.tenants.Invalidate(name);
  NoteChangeTo(name);
}

void Access::EraseTenant(const std::string& name) {
  const auto tenant = tables_.tenants.find(name);
  if (tenant == tables_.tenants.end()) return;
  for (const std::string_view prefix : tenant->second.prefixes()) by_prefix_.erase(prefix);
  encoding_.tenants.Invalidate(name);
  NoteChangeTo(name);
  tables_.tenants.erase(tenant);
}

void Access::IndexTenant(const NamedTenant& tenant) {
  for (const std::string_view prefix : tenant.second.prefixes())
    by_prefix_.emplace(prefix, &tenant);
}

void Access::IndexToken(std::uint64_t id, const Token& token) {
  tokens_by_user_[token.user].insert(id);
  if (token.expires != ClusterTime::max()) by_expiry_.emplace(token.expires, id);
}

void Access::PutToken(std::uint64_t id, Token token) {
  EraseToken(id);
  IndexToken(id, token);
  tables_.tokens.emplace(id, std::move(token));
  encoding_.tokens.Invalidate(id);
  NoteChange();
}

void Access::EraseToken(std::uint64_t id) {
  const auto erased = tables_.tokens.extract(id);
  if (erased.empty()) return;
  const Token& token = erased.mapped();
  const auto own = tokens_by_user_.find(token.user);
  own->second.erase(id);
  if (own->second.empty()) tokens_by_user_.erase(own);
  by_expiry_.erase({token.expires, id});
  encoding_.tokens.Invalidate(id);
  NoteChangeTo(token.user);
}

std::size_t Access::EraseTokensOf(std::string_view user) {
  const TokenIds ids = TokensOf(user);
  for (const std::uint64_t id : ids) EraseToken(id);
  return ids.size();
}

void Access::ExpireTokens(ClusterTime time) {
  if (next_token_expiry() > time) return;
  Revise();
  while (!by_expiry_.empty() && next_token_expiry() <= time) EraseToken(by_expiry_.begin()->second);
}

void Access::PutProxyGrant(const ProxyGrant& grant) {
  tables_.proxy_grants.insert(grant);
  grants_by_user_.emplace(grant.second, grant.first);
  encoding_.proxy_grants.Invalidate(grant);
  NoteChange();
}

void Access::EraseProxyGrant(const ProxyGrant& grant) {
  tables_.proxy_grants.erase(grant);
  grants_by_user_.erase({grant.second, grant.first});
  encoding_.proxy_grants.Invalidate(grant);
  NoteChangeTo(grant.second);
  if (grant.second == kAnyUser) NoteChangeToAll();
}

void Access::ReplaceWith(Access&& other) {
  other.generation_ = generation_;
  *this = std::move(other);
  NoteChangeToAll();
}

Result<IdentityPtr> Access::Identify(const Principal& principal) const {
  if (!tables_.enabled) return root_identity_;
  switch (principal.proof) {
    case Proof::kMember:
      return root_identity_;
    case Proof::kPassword:
      if (const User* user = FindIn(tables_.users, principal.user);
          user != nullptr && user->serial == principal.serial) {
        if (user->ended_logins.contains(principal.login))
          return errors::kInvalidToken.Because("the user has logged out");
        return RightsOf(principal.user);
      }
      return errors::kInvalidToken.Because("the user is gone, or its logins were ended");
    case Proof::kToken:
      if (const Token* token = FindIn(tables_.tokens, principal.serial);
          token != nullptr && token->user == principal.user) {
        if (IdentityPtr rights = RightsOf(principal.user)) {
          return token->read_only ? ReadOnly(*rights) : rights;
        }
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

IdentityPtr Access::ReadOnly(const Identity& rights) const {
  IdentityPtr& known = read_only_rights_[rights.user];
  if (known != nullptr) return known;
  Identity limited = rights;
  limited.writable = {};
  limited.read_only = true;
  known = std::make_shared<const Identity>(std::move(limited));
  return known;
}

std::vector<std::string> Access::HoldersOf(const std::string& role) const {
  return PairedWith(holders_, role);
}

const Access::TokenIds& Access::TokensOf(std::string_view user) const {
  static const TokenIds none;
  const TokenIds* ids = FindIn(tokens_by_user_, user);
  return ids != nullptr ? *ids : none;
}

const Access::NamedTenant* Access::TenantOwning(std::string_view key) const {
  // No prefix begins with another, so only the nearest below can match.
  auto nearest = by_prefix_.upper_bound(key);
  if (nearest == by_prefix_.begin()) return nullptr;
  --nearest;
  return key.starts_with(nearest->first) ? nearest->second : nullptr;
}

std::vector<KeyRange> Access::UnownedRanges() const {
  std::vector<KeyRange> ranges;
  std::string begin;
  for (const auto& [prefix, tenant] : by_prefix_) {
    if (begin < prefix) ranges.push_back({begin, std::string(prefix)});
    begin = KeyRange::WithPrefix(prefix).end;
    if (begin.empty()) return ranges;
  }
  ranges.push_back({begin, {}});
  return ranges;
}

std::size_t Access::bytes() const {
  if (!bytes_) bytes_ = encoding_.RowBytes(tables_) * kMemoryFactor;
  return *bytes_;
}

const Access::Digests& Access::digests() const {
  if (digests_) return *digests_;
  Digests& digests = digests_.emplace(Digests{});
  for (const AccessPage& page : Pages()) {
    std::uint64_t& digest = page.list == AccessList::kTenants ? digests.tenants : digests.users;
    ForEachRow(page.rows, [&](std::string_view row) { digest = Checksum(row, digest); });
  }
  return digests;
}
}  // namespace holdfast
