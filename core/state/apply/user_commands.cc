// The commands of etcd's Auth API, and LogOut.
#include "core/api/errors.h"
#include "core/state/apply/handlers.h"

namespace holdfast {
namespace pb = etcdserverpb;

void EraseUser(Store& store, const std::string& name) {
  store.sessions.CloseAllOf(name);
  store.access.Revise();
  store.access.EraseUser(name);
}

User UserOrNew(const Access& access, std::string_view name) {
  const User* user = FindIn(access.tables().users, name);
  return user != nullptr ? *user : User();
}

Status ApplyAuthEnable(ApplyContext& context) {
  Access& access = context.store.access;
  if (access.tables().enabled) return {};
  const User* root = FindIn(access.tables().users, kRoot);
  if (root == nullptr) return errors::kNoRootUser;
  if (!root->roles.contains(kRoot)) return errors::kNoRootRole;
  access.Enable(DecodeSecrets(context.command.extra).signing_key);
  return {};
}

Status ApplyAuthDisable(ApplyContext& context) {
  Access& access = context.store.access;
  if (!access.tables().enabled) return {};
  access.Revise();
  access.Disable();
  return {};
}

Status ApplyUserAdd(ApplyContext& context, const pb::AuthUserAddRequest& request) {
  Access& access = context.store.access;
  if (request.name().empty()) return errors::kUserEmpty;
  if (access.tables().users.contains(request.name())) return errors::kUserExists;
  access.PutUser(request.name(), {DecodeSecrets(context.command.extra).password_hash,
                                  request.options().no_password(),
                                  access.Revise(),
                                  {}});
  return {};
}

Status ApplyUserDelete(ApplyContext& context, const pb::AuthUserDeleteRequest& request) {
  Access& access = context.store.access;
  if (access.tables().enabled && request.name() == kRoot) {
    return errors::kInvalidAuthManagement.Because("root cannot be deleted while auth is on");
  }
  if (!access.tables().users.contains(request.name())) return errors::kUserNotFound;
  EraseUser(context.store, request.name());
  return {};
}

Status ApplyUserChangePassword(ApplyContext& context,
                               const pb::AuthUserChangePasswordRequest& request) {
  Access& access = context.store.access;
  if (!access.tables().users.contains(request.name())) return errors::kUserNotFound;
  User user = access.tables().users.at(request.name());
  if (!user.no_password) user.password_hash = DecodeSecrets(context.command.extra).password_hash;
  user.serial = access.Revise();
  access.PutUser(request.name(), std::move(user));
  return {};
}

// A login is remembered until neither its token nor an extension could keep it valid. A user who
// has ended too many has all its logins ended, so that logging out never fails for lack of room.
Status ApplyLogOut(ApplyContext& context) {
  constexpr std::size_t kMaxEndedLogins = 1000;
  Store& store = context.store;
  const Principal& principal = context.command.principal;
  if (!store.access.tables().enabled) return errors::kAuthNotEnabled;
  if (principal.proof != Proof::kPassword || principal.login == 0) return errors::kInvalidToken;
  User user = store.access.tables().users.at(principal.user);
  std::erase_if(user.ended_logins, [&](const auto& ended) {
    return std::max(ended.second, store.logins.DeadlineOf(ended.first)) < context.entry.clock;
  });
  ByteReader extra(context.command.extra);
  user.ended_logins[principal.login] = ReadTime(extra);
  if (user.ended_logins.size() > kMaxEndedLogins) {
    user.ended_logins.clear();
    user.serial = store.access.Revise();
  }
  store.access.PutUser(principal.user, std::move(user));
  return {};
}

Status ApplyUserGrantRole(ApplyContext& context, const pb::AuthUserGrantRoleRequest& request) {
  Access& access = context.store.access;
  const User* user = FindIn(access.tables().users, request.user());
  if (user == nullptr) return errors::kUserNotFound;
  if (request.role() != kRoot && !access.tables().roles.contains(request.role())) {
    return errors::kRoleNotFound;
  }
  if (user->roles.contains(request.role())) return {};
  User changed = *user;
  changed.roles.insert(request.role());
  access.Revise();
  access.PutUser(request.user(), std::move(changed));
  return {};
}

Status ApplyUserRevokeRole(ApplyContext& context, const pb::AuthUserRevokeRoleRequest& request) {
  Access& access = context.store.access;
  if (access.tables().enabled && request.name() == kRoot && request.role() == kRoot) {
    return errors::kInvalidAuthManagement.Because("root keeps its role while auth is on");
  }
  const User* user = FindIn(access.tables().users, request.name());
  if (user == nullptr) return errors::kUserNotFound;
  if (!user->roles.contains(request.role())) return errors::kRoleNotGranted;
  User changed = *user;
  changed.roles.erase(request.role());
  access.Revise();
  access.PutUser(request.name(), std::move(changed));
  return {};
}

Status ApplyRoleAdd(ApplyContext& context, const pb::AuthRoleAddRequest& request) {
  Access& access = context.store.access;
  if (request.name().empty()) return errors::kRoleEmpty;
  if (access.tables().roles.contains(request.name())) return errors::kRoleExists;
  access.Revise();
  access.PutRole(request.name(), {});
  return {};
}

Status ApplyRoleDelete(ApplyContext& context, const pb::AuthRoleDeleteRequest& request) {
  Access& access = context.store.access;
  if (access.tables().enabled && request.role() == kRoot) {
    return errors::kInvalidAuthManagement.Because("the root role stays while auth is on");
  }
  if (!access.tables().roles.contains(request.role())) return errors::kRoleNotFound;
  access.Revise();
  access.EraseRole(request.role());
  return {};
}

Status ApplyRoleGrantPermission(ApplyContext& context,
                                const pb::AuthRoleGrantPermissionRequest& request) {
  Access& access = context.store.access;
  if (!request.has_perm()) return errors::kPermissionNotGiven;
  const authpb::Permission& grant = request.perm();
  if (grant.key().empty() || KeyRange::FromWire(grant.key(), grant.range_end()).empty()) {
    return errors::kInvalidAuthManagement.Because("the permission's range holds no key");
  }
  if (!authpb::Permission::Type_IsValid(grant.permtype())) {
    return errors::kInvalidAuthManagement.Because("a permission is READ, WRITE or READWRITE");
  }
  if (!access.tables().roles.contains(request.name())) return errors::kRoleNotFound;
  access.Revise();
  access.SetPermission(request.name(), {grant.key(), grant.range_end()},
                       static_cast<PermissionType>(grant.permtype()));
  return {};
}

Status ApplyRoleRevokePermission(ApplyContext& context,
                                 const pb::AuthRoleRevokePermissionRequest& request) {
  Access& access = context.store.access;
  const Role* role = FindIn(access.tables().roles, request.role());
  if (role == nullptr) return errors::kRoleNotFound;
  const Role::key_type keys{request.key(), request.range_end()};
  if (!role->contains(keys)) return errors::kPermissionNotGranted;
  access.Revise();
  access.SetPermission(request.role(), keys, std::nullopt);
  return {};
}
}  // namespace holdfast
