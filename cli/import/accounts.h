#pragma once
#include <map>
#include <set>
#include <string>

#include "cli/import/compare.h"
#include "core/state/auth/access_tables.h"

// Users and roles, which are copied with the same calls that an administrator would make.
namespace holdfast::cli::importing {
using Names = std::set<std::string>;

// All that etcd's API tells of them. That leaves out passwords.
struct Accounts {
  std::map<std::string, Names> users;  // With their roles.
  std::map<std::string, Role> roles;
  std::uint64_t revision = 0;  // It rises with any change, also of a password. 0 before etcd 3.5.

  bool operator==(const Accounts&) const = default;
};

Result<Accounts> ReadAccounts(ClusterClient& cluster);
Result<bool> AuthIsOn(ClusterClient& cluster);

// The names of all users and roles that the source has had during an import. The import leaves the
// target's other users and roles alone.
struct Imported {
  Names users;
  Names roles;
};

// Makes the target's imported users and roles those of `wanted`, but takes nothing from root. A new
// user gets a password that nobody knows.
Status CopyAccounts(const Accounts& wanted, const Imported& imported, ClusterClient& target);
std::string UnknownPassword();
// Adds a line for each imported user or role that is not the same in both.
void CompareAccounts(const Accounts& source, const Accounts& target, const Imported& imported,
                     Differences& differences);
}  // namespace holdfast::cli::importing
