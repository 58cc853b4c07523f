#pragma once
#include <map>
#include <set>
#include <string>

#include "cli/import/compare.h"

// Users and roles, which are copied with the same calls that an administrator would make.
namespace holdfast::cli::importing {
using Names = std::set<std::string>;

// All that etcd's API tells of them. That leaves out passwords.
struct Accounts {
  // From a key and a range's end, to etcd's number for the kind of permission.
  using Role = std::map<std::pair<std::string, std::string>, int>;

  std::map<std::string, Names> users;  // With their roles.
  std::map<std::string, Role> roles;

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

// Makes the target's imported users and roles those of `wanted`, but takes nothing from root. A
// user who is there already keeps the password. Returns the new users, whose passwords nobody
// knows.
Result<Names> CopyAccounts(const Accounts& wanted, const Imported& imported, ClusterClient& target);
// Adds a line for each imported user or role that is not the same in both.
void CompareAccounts(const Accounts& source, const Accounts& target, const Imported& imported,
                     Differences& differences);
}  // namespace holdfast::cli::importing
