#include "cli/import/accounts.h"

#include <absl/strings/escaping.h>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/base/logger.h"
#include "core/runtime/secure_random.h"
#include "core/state/etcd/snapshot.h"

namespace holdfast::cli::importing {
namespace {
constexpr std::size_t kPasswordBytes = 24;

// `held` is null if the target lacks the role, and `wanted` if the source does.
Status CopyRole(const std::string& name, const Role* wanted, const Role* held,
                ClusterClient& target) {
  if (wanted == nullptr) {
    pb::AuthRoleDeleteRequest request;
    request.set_role(name);
    return held == nullptr || name == kRoot ? Status() : target.Send(Method::kRoleDelete, request);
  }
  const Role none;
  if (held == nullptr) {
    pb::AuthRoleAddRequest request;
    request.set_name(name);
    HOLDFAST_TRY(target.Send(Method::kRoleAdd, request));
    held = &none;
  }
  const auto has = [](const Role& role, const Role::value_type& grant) {
    const auto found = role.find(grant.first);
    return found != role.end() && found->second == grant.second;
  };
  for (const auto& grant : *held) {
    if (has(*wanted, grant)) continue;
    pb::AuthRoleRevokePermissionRequest request;
    request.set_role(name);
    request.set_key(grant.first.first);
    request.set_range_end(grant.first.second);
    HOLDFAST_TRY(target.Send(Method::kRoleRevokePermission, request));
  }
  for (const auto& grant : *wanted) {
    if (has(*held, grant)) continue;
    pb::AuthRoleGrantPermissionRequest request;
    request.set_name(name);
    request.mutable_perm()->set_key(grant.first.first);
    request.mutable_perm()->set_range_end(grant.first.second);
    request.mutable_perm()->set_permtype(static_cast<authpb::Permission::Type>(grant.second));
    HOLDFAST_TRY(target.Send(Method::kRoleGrantPermission, request));
  }
  return {};
}

Status CopyUser(const std::string& name, const Names* wanted, const Names* held,
                ClusterClient& target) {
  if (wanted == nullptr) {
    pb::AuthUserDeleteRequest request;
    request.set_name(name);
    return held == nullptr || name == kRoot ? Status() : target.Send(Method::kUserDelete, request);
  }
  const Names none;
  if (held == nullptr) {
    // A user who is added without a password can never be given one.
    pb::AuthUserAddRequest request;
    request.set_name(name);
    request.set_password(UnknownPassword());
    HOLDFAST_TRY(target.Send(Method::kUserAdd, request));
    held = &none;
  }
  for (const std::string& role : *held) {
    if (wanted->contains(role) || (name == kRoot && role == kRoot)) continue;
    pb::AuthUserRevokeRoleRequest request;
    request.set_name(name);
    request.set_role(role);
    HOLDFAST_TRY(target.Send(Method::kUserRevokeRole, request));
  }
  for (const std::string& role : *wanted) {
    if (held->contains(role)) continue;
    pb::AuthUserGrantRoleRequest request;
    request.set_user(name);
    request.set_role(role);
    HOLDFAST_TRY(target.Send(Method::kUserGrantRole, request));
  }
  return {};
}

template <typename Value>
const Value* Find(const std::map<std::string, Value>& map, const std::string& name) {
  const auto found = map.find(name);
  return found != map.end() ? &found->second : nullptr;
}

template <typename Value>
bool Same(const Value* a, const Value* b) {
  return a == nullptr || b == nullptr ? a == b : *a == *b;
}
}  // namespace

std::string UnknownPassword() { return absl::BytesToHexString(SecureRandomBytes(kPasswordBytes)); }

Result<Accounts> ReadAccounts(ClusterClient& cluster) {
  Accounts accounts;
  const auto status =
      cluster.Ask<pb::AuthStatusResponse>(Method::kAuthStatus, pb::AuthStatusRequest());
  if (!status.ok() && status.error().code != Code::kUnimplemented) return status.error();
  if (status.ok()) accounts.revision = std::max<std::uint64_t>(status->authrevision(), 1);
  const auto users =
      cluster.Ask<pb::AuthUserListResponse>(Method::kUserList, pb::AuthUserListRequest());
  HOLDFAST_TRY(users);
  for (const std::string& name : users->users()) {
    pb::AuthUserGetRequest request;
    request.set_name(name);
    const auto user = cluster.Ask<pb::AuthUserGetResponse>(Method::kUserGet, request);
    if (!user.ok() && user.error() == errors::kUserNotFound) continue;  // Just deleted.
    HOLDFAST_TRY(user);
    accounts.users[name] = {user->roles().begin(), user->roles().end()};
  }
  const auto roles =
      cluster.Ask<pb::AuthRoleListResponse>(Method::kRoleList, pb::AuthRoleListRequest());
  HOLDFAST_TRY(roles);
  for (const std::string& name : roles->roles()) {
    pb::AuthRoleGetRequest request;
    request.set_role(name);
    const auto role = cluster.Ask<pb::AuthRoleGetResponse>(Method::kRoleGet, request);
    if (!role.ok() && role.error() == errors::kRoleNotFound) continue;
    HOLDFAST_TRY(role);
    Role& grants = accounts.roles[name];
    if (name == kRoot) continue;  // It may do everything, whatever it is said to hold.
    for (const authpb::Permission& grant : role->perm()) etcd::AddGrant(grants, grant);
  }
  return accounts;
}

Result<bool> AuthIsOn(ClusterClient& cluster) {
  const auto status =
      cluster.Ask<pb::AuthStatusResponse>(Method::kAuthStatus, pb::AuthStatusRequest());
  if (status.ok()) return status->enabled();
  if (status.error().code != Code::kUnimplemented) return status.error();
  // Before 3.5 etcd does not say, but it does refuse a login if auth is off.
  pb::AuthenticateRequest nobody;
  const Status login = cluster.Send(Method::kAuthenticate, nobody);
  return login.ok() || login.error().code != Code::kFailedPrecondition;
}

Status CopyAccounts(const Accounts& wanted, const Imported& imported, ClusterClient& target) {
  HOLDFAST_ASSIGN(const Accounts before, ReadAccounts(target));
  for (const std::string& name : imported.roles) {
    HOLDFAST_TRY(CopyRole(name, Find(wanted.roles, name), Find(before.roles, name), target));
  }
  // Deleting a role has taken it from its users.
  HOLDFAST_ASSIGN(const Accounts held, ReadAccounts(target));
  for (const std::string& name : imported.users) {
    HOLDFAST_TRY(CopyUser(name, Find(wanted.users, name), Find(held.users, name), target));
  }
  return {};
}

void CompareAccounts(const Accounts& source, const Accounts& target, const Imported& imported,
                     Differences& differences) {
  for (const std::string& name : imported.users) {
    if (name == kRoot ? !source.users.contains(name) || target.users.contains(name)
                      : Same(Find(source.users, name), Find(target.users, name))) {
      continue;
    }
    differences.Add("user " + Quoted(name) + " differs");
  }
  for (const std::string& name : imported.roles) {
    if (name == kRoot || Same(Find(source.roles, name), Find(target.roles, name))) continue;
    differences.Add("role " + Quoted(name) + " differs");
  }
}
}  // namespace holdfast::cli::importing
