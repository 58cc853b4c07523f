#pragma once
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/auth/identity.h"
#include "core/base/instant.h"

namespace holdfast {
constexpr std::string_view kRoot = "root";  // The user, and the role.
// In a proxy's grant: every user without the root role.
constexpr std::string_view kAnyUser = "*";

template <typename Value>
using ByName = std::map<std::string, Value, std::less<>>;

template <typename Map, typename Key>
auto* FindIn(Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

// The numbers are those of etcd's authpb.Permission.Type.
enum class PermissionType : std::uint8_t { kRead = 0, kWrite = 1, kReadWrite = 2 };

constexpr bool Allows(PermissionType type, Right right) {
  return type != (right == Right::kRead ? PermissionType::kWrite : PermissionType::kRead);
}

// A role's permissions, by etcd's key and range_end as they were granted.
using Role = std::map<std::pair<std::string, std::string>, PermissionType>;

struct User {
  std::string password_hash;  // Empty if it cannot log in.
  bool no_password = false;   // The user may never be given a password.
  std::uint64_t serial = 0;   // Changes whenever its logins must end.
  std::set<std::string, std::less<>> roles;
  // The logins that it has logged out of, each with a time by which its token expires.
  std::map<std::uint64_t, ClusterTime> ended_logins{};
};

// A tenant also has a user and a role of the same name.
struct Tenant {
  std::string prefix;
  bool jailed = false;
  Quotas quotas;
  // Sorted. It owns these as it does `prefix`: no two prefixes of any tenants overlap.
  std::vector<std::string> further_prefixes{};

  // All that it owns, with `prefix` first.
  [[nodiscard]] absl::InlinedVector<std::string_view, 4> prefixes() const {
    absl::InlinedVector<std::string_view, 4> all{prefix};
    all.insert(all.end(), further_prefixes.begin(), further_prefixes.end());
    return all;
  }
};

struct Token {
  std::string user;
  std::string hash;
  ClusterTime expires = ClusterTime::max();
  // The rest is recorded from feature level 5.
  std::int64_t created = 0;  // In seconds since 1970.
  std::string label{};
  bool read_only = false;
  std::uint64_t issued_by = 0;  // The token with which a tenant created it.
};

using ProxyGrant = std::pair<std::string, std::string>;  // The proxy, and the user.

// Everything that is replicated about who may do what.
struct AccessTables {
  bool enabled = false;
  std::uint64_t revision = 1;  // etcd's auth revision.
  std::string signing_key;     // Signs login tokens. It is new each time that auth is turned on.
  ByName<User> users;
  ByName<Role> roles;
  ByName<Tenant> tenants;
  std::map<std::uint64_t, Token> tokens;
  std::set<ProxyGrant> proxy_grants;
};
}  // namespace holdfast
