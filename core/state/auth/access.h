#pragma once
#include <optional>
#include <vector>

#include "core/auth/principal.h"
#include "core/state/auth/access_tables.h"

namespace holdfast {
// The users, roles and tenants, with a cache of the permissions that follow from them.
class Access {
 public:
  using NamedTenant = ByName<Tenant>::value_type;

  Access();
  // The cache points into the tables.
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  [[nodiscard]] const AccessTables& tables() const { return tables_; }
  // Returns the tables for a change, and clears the cache. Call no other method until the change is
  // done.
  AccessTables& Edit();
  // Like Edit, and also raises the auth revision.
  AccessTables& Revise();
  // Rises with every Edit. It is local to this member, and tells callers when to check permissions
  // again.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

  // What the principal may do now, or why its credentials are no longer valid.
  [[nodiscard]] Result<IdentityPtr> Identify(const Principal& principal) const;
  // Null if there is no such user.
  [[nodiscard]] IdentityPtr RightsOf(std::string_view user) const;
  // The tenant whose prefix holds `key`, or null.
  [[nodiscard]] const NamedTenant* TenantOwning(std::string_view key) const;
  // The keys that are in no tenant's prefix, in order.
  [[nodiscard]] std::vector<KeyRange> UnownedRanges() const;

  [[nodiscard]] ClusterTime next_token_expiry() const { return summary().next_token_expiry; }
  [[nodiscard]] std::size_t bytes() const { return summary().bytes; }
  [[nodiscard]] std::uint64_t users_digest() const { return summary().users_digest; }
  [[nodiscard]] std::uint64_t tenants_digest() const { return summary().tenants_digest; }

 private:
  struct Summary {
    std::map<std::string_view, const NamedTenant*> by_prefix;
    ClusterTime next_token_expiry = ClusterTime::max();
    std::size_t bytes = 0;
    std::uint64_t users_digest = 0;  // The digest of every row but the tenants.
    std::uint64_t tenants_digest = 0;
  };

  [[nodiscard]] const Summary& summary() const;
  [[nodiscard]] Result<IdentityPtr> IdentifyCertificate(const Principal& principal) const;

  AccessTables tables_;
  std::uint64_t generation_ = 0;
  IdentityPtr root_identity_;
  mutable ByName<IdentityPtr> rights_;
  mutable std::optional<Summary> summary_;
};
}  // namespace holdfast
