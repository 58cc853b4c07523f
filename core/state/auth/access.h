#pragma once
#include <absl/container/btree_set.h>

#include <deque>
#include <optional>
#include <vector>

#include "core/auth/principal.h"
#include "core/state/auth/access_encoding.h"

namespace holdfast {
// The users, roles and tenants, with their indexes and a cache of the permissions that follow from
// them. A change costs only the rows that it touches.
class Access {
 public:
  using NamedTenant = ByName<Tenant>::value_type;
  using TenantsByPrefix = std::map<std::string_view, const NamedTenant*>;
  using TokenIds = absl::btree_set<std::uint64_t>;
  // ChangedSince remembers this many changes to users.
  static constexpr std::size_t kMaxChanges = 4096;

  Access() : Access(AccessTables()) {}
  explicit Access(AccessTables tables);
  // The indexes point into the tables.
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  [[nodiscard]] const AccessTables& tables() const { return tables_; }

  // Raises the auth revision, and returns it. None of the other changes does, but ExpireTokens.
  std::uint64_t Revise();
  void Enable(std::string signing_key);
  void Disable();
  // The Put methods add a row or replace it.
  void PutUser(const std::string& name, User user);
  // Also removes its tenant, its tokens, and the proxy grants that name it.
  void EraseUser(const std::string& name);
  void PutRole(const std::string& name, Role role);
  // Grants or revokes one permission of a role that exists.
  void SetPermission(const std::string& role, const Role::key_type& keys,
                     std::optional<PermissionType> type);
  // Also takes it from the users who hold it.
  void EraseRole(const std::string& name);
  // Its prefixes may overlap no other tenant's.
  void PutTenant(const std::string& name, Tenant tenant);
  // Leaves its user and its role.
  void EraseTenant(const std::string& name);
  void PutToken(std::uint64_t id, Token token);
  void EraseToken(std::uint64_t id);
  // Returns how many there were.
  std::size_t EraseTokensOf(std::string_view user);
  // Removes the tokens that are due by `time`, and raises the revision if there are any.
  void ExpireTokens(ClusterTime time);
  void PutProxyGrant(const ProxyGrant& grant);
  void EraseProxyGrant(const ProxyGrant& grant);
  void ReplaceWith(Access&& other);

  // Rises with every change. It is local to this member, and tells callers when to check
  // permissions again.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  // The users for whom Identify or RightsOf may have stopped giving what they gave at `generation`,
  // sorted and without repeats. Nothing means all users.
  [[nodiscard]] std::optional<std::vector<std::string>> ChangedSince(
      std::uint64_t generation) const;

  // What the principal may do now, or why its credentials are no longer valid.
  [[nodiscard]] Result<IdentityPtr> Identify(const Principal& principal) const;
  // Null if there is no such user.
  [[nodiscard]] IdentityPtr RightsOf(std::string_view user) const;
  [[nodiscard]] const TokenIds& TokensOf(std::string_view user) const;
  // The users who hold it.
  [[nodiscard]] std::vector<std::string> HoldersOf(const std::string& role) const;
  // The tenant whose prefix holds `key`, or null.
  [[nodiscard]] const NamedTenant* TenantOwning(std::string_view key) const;
  // It has a tenant once for each of its prefixes.
  [[nodiscard]] const TenantsByPrefix& tenants_by_prefix() const { return by_prefix_; }
  // The keys that are in no tenant's prefix, in order.
  [[nodiscard]] std::vector<KeyRange> UnownedRanges() const;

  [[nodiscard]] ClusterTime next_token_expiry() const {
    return by_expiry_.empty() ? ClusterTime::max() : by_expiry_.begin()->first;
  }
  // The quota counts this, so it must be the same in every release.
  [[nodiscard]] std::size_t bytes() const;
  // The encoding of the tables as they are now. Later changes leave these pages alone.
  [[nodiscard]] std::vector<AccessPage> Pages() const { return encoding_.Pages(tables_); }
  // The first covers every row but the tenants. The stored format chains the rows' checksums, so
  // the first call after a change hashes all the pages.
  [[nodiscard]] std::uint64_t users_digest() const { return digests().users; }
  [[nodiscard]] std::uint64_t tenants_digest() const { return digests().tenants; }

 private:
  struct Digests {
    std::uint64_t users = 0;
    std::uint64_t tenants = 0;
  };
  using NamePairs = absl::btree_set<std::pair<std::string, std::string>>;

  Access& operator=(Access&&) = default;

  void NoteChange();
  void NoteChangeTo(const std::string& user);
  void NoteChangeToRole(const std::string& role);
  void NoteChangeToAll();
  void IndexTenant(const NamedTenant& tenant);
  void IndexToken(std::uint64_t id, const Token& token);
  [[nodiscard]] const Digests& digests() const;
  [[nodiscard]] IdentityPtr ReadOnly(const Identity& rights) const;
  [[nodiscard]] Result<IdentityPtr> IdentifyCertificate(const Principal& principal) const;

  AccessTables tables_;
  TenantsByPrefix by_prefix_;
  ByName<TokenIds> tokens_by_user_;
  absl::btree_set<std::pair<ClusterTime, std::uint64_t>> by_expiry_;
  NamePairs holders_;         // A role, and a user who holds it.
  NamePairs grants_by_user_;  // A user, and a proxy that may speak for it.

  std::uint64_t generation_ = 0;
  std::deque<std::pair<std::uint64_t, std::string>> changes_;  // A generation, and a user.
  std::uint64_t changes_known_since_ = 0;

  IdentityPtr root_identity_;
  mutable ByName<IdentityPtr> rights_;
  mutable ByName<IdentityPtr> read_only_rights_;
  mutable AccessEncoding encoding_;
  mutable std::optional<std::size_t> bytes_;
  mutable std::optional<Digests> digests_;
};
}  // namespace holdfast
