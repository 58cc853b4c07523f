#pragma once
#include <limits>
#include <string>

#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/import.pb.h"
#include "core/api/tenant.pb.h"
#include "core/state/apply/apply.h"
#include "core/state/store/store.h"

// What the handlers of commands share. Each checks all that can fail before it changes anything.
namespace holdfast {
constexpr std::size_t kWholeAnswer = std::numeric_limits<std::size_t>::max();

struct Applying {
  Store& store;
  const Command& command;
  const Identity& who;  // It has been authorised.
  Moment moment;
  std::size_t wanted;  // Nobody reads a body of this size or more, so it may be left unfinished.
  std::string body;
};

// kv_commands.cc
Status ApplyPut(Applying& applying);
Status ApplyDeleteRange(Applying& applying);
Status ApplyTxn(Applying& applying);
Status ApplyCompact(Applying& applying, const etcdserverpb::CompactionRequest& request);
Status ApplyCompactUnowned(Applying& applying, const etcdserverpb::CompactionRequest& request);
// Deletes the keys and detaches them from their leases, without committing. Returns how many there
// were. `deleted` sees what each held.
std::int64_t DeleteKeys(Store& store, const KeyRange& range,
                        absl::FunctionRef<void(const Record&)> deleted);

// lease_commands.cc
Status ApplyLeaseGrant(Applying& applying, const etcdserverpb::LeaseGrantRequest& request);
Status ApplyLeaseRevoke(Applying& applying, const etcdserverpb::LeaseRevokeRequest& request);
Status ApplyRenew(Applying& applying);
Status ApplyExpire(Applying& applying);
// Removes the lease, and deletes its keys without committing. Returns how many there were.
std::int64_t DropLease(Store& store, LeaseId id);

// import_commands.cc
Status ApplyImport(Applying& applying, const holdfastpb::ImportRequest& step);

// user_commands.cc
Status ApplyAuthEnable(Applying& applying);
Status ApplyAuthDisable(Applying& applying);
Status ApplyUserAdd(Applying& applying, const etcdserverpb::AuthUserAddRequest& request);
Status ApplyUserDelete(Applying& applying, const etcdserverpb::AuthUserDeleteRequest& request);
Status ApplyUserChangePassword(Applying& applying,
                               const etcdserverpb::AuthUserChangePasswordRequest& request);
Status ApplyUserGrantRole(Applying& applying,
                          const etcdserverpb::AuthUserGrantRoleRequest& request);
Status ApplyUserRevokeRole(Applying& applying,
                           const etcdserverpb::AuthUserRevokeRoleRequest& request);
Status ApplyRoleAdd(Applying& applying, const etcdserverpb::AuthRoleAddRequest& request);
Status ApplyRoleDelete(Applying& applying, const etcdserverpb::AuthRoleDeleteRequest& request);
Status ApplyRoleGrantPermission(Applying& applying,
                                const etcdserverpb::AuthRoleGrantPermissionRequest& request);
Status ApplyRoleRevokePermission(Applying& applying,
                                 const etcdserverpb::AuthRoleRevokePermissionRequest& request);
// With all that names it.
void EraseUser(Store& store, const std::string& name);
void EraseRole(AccessTables& tables, const std::string& name);

// tenant_commands.cc
Status ApplyAuthInit(Applying& applying);
Status ApplyTenantAdd(Applying& applying, holdfastpb::TenantAddRequest& request);
Status ApplyTenantSet(Applying& applying, const holdfastpb::TenantSetRequest& request);
Status ApplyTenantRemove(Applying& applying, const holdfastpb::TenantRemoveRequest& request);
Status ApplyTokenCreate(Applying& applying, const holdfastpb::TokenCreateRequest& request);
Status ApplyTokenRevoke(Applying& applying, const holdfastpb::TokenRevokeRequest& request);
Status ApplyProxyGrant(Applying& applying, const holdfastpb::ProxyGrantRequest& request);
Status ApplyProxyRevoke(Applying& applying, const holdfastpb::ProxyGrantRequest& request);
}  // namespace holdfast
