#pragma once
#include <limits>
#include <string>

#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/history/history.pb.h"
#include "core/api/import.pb.h"
#include "core/api/tenant.pb.h"
#include "core/state/apply/apply.h"
#include "core/state/store/deletion.h"
#include "core/state/store/store.h"

// The handlers that apply commands. Each checks everything that can fail before it changes
// anything.
namespace holdfast {
constexpr std::size_t kWholeAnswer = std::numeric_limits<std::size_t>::max();

struct ApplyContext {
  Store& store;
  const Command& command;
  const Identity& who;  // The caller, who has been authorised.
  EntryInfo entry;
  std::size_t wanted;  // Nobody reads a body of this size or more, so it may be left unfinished.
  std::string body;
  std::shared_ptr<LargeAnswer> large{};  // In place of `body`.
  bool partial = false;                  // As in Outcome.
};

// kv_commands.cc
Status ApplyPut(ApplyContext& context);
Status ApplyDeleteRange(ApplyContext& context);
Status ApplyTxn(ApplyContext& context);
Status ApplyCompact(ApplyContext& context, const etcdserverpb::CompactionRequest& request);
Status ApplyCompactUnowned(ApplyContext& context, const etcdserverpb::CompactionRequest& request);

// lease_commands.cc
Status ApplyLeaseGrant(ApplyContext& context, const etcdserverpb::LeaseGrantRequest& request);
Status ApplyLeaseRevoke(ApplyContext& context, const etcdserverpb::LeaseRevokeRequest& request);
Status ApplyRenew(ApplyContext& context);
Status ApplyExpire(ApplyContext& context);

// rewrite_commands.cc
Status ApplyRewrite(ApplyContext& context, const holdfastpb::RewriteRequest& request);
Status ApplyStageLoad(ApplyContext& context, const holdfastpb::StageLoadRequest& request);

// import_commands.cc
Status ApplyImport(ApplyContext& context, const holdfastpb::ImportRequest& step);

// user_commands.cc
Status ApplyAuthEnable(ApplyContext& context);
Status ApplyAuthDisable(ApplyContext& context);
Status ApplyUserAdd(ApplyContext& context, const etcdserverpb::AuthUserAddRequest& request);
Status ApplyUserDelete(ApplyContext& context, const etcdserverpb::AuthUserDeleteRequest& request);
Status ApplyUserChangePassword(ApplyContext& context,
                               const etcdserverpb::AuthUserChangePasswordRequest& request);
Status ApplyUserGrantRole(ApplyContext& context,
                          const etcdserverpb::AuthUserGrantRoleRequest& request);
Status ApplyUserRevokeRole(ApplyContext& context,
                           const etcdserverpb::AuthUserRevokeRoleRequest& request);
Status ApplyRoleAdd(ApplyContext& context, const etcdserverpb::AuthRoleAddRequest& request);
Status ApplyRoleDelete(ApplyContext& context, const etcdserverpb::AuthRoleDeleteRequest& request);
Status ApplyRoleGrantPermission(ApplyContext& context,
                                const etcdserverpb::AuthRoleGrantPermissionRequest& request);
Status ApplyRoleRevokePermission(ApplyContext& context,
                                 const etcdserverpb::AuthRoleRevokePermissionRequest& request);
Status ApplyLogOut(ApplyContext& context);
// Also removes every token, grant and session that refers to the user.
void EraseUser(Store& store, const std::string& name);
User UserOrNew(const Access& access, std::string_view name);

// token_commands.cc
Status ApplyAuthInit(ApplyContext& context);
Status ApplyTokenCreate(ApplyContext& context, const holdfastpb::TokenCreateRequest& request);
Status ApplyTokenRevoke(ApplyContext& context, const holdfastpb::TokenRevokeRequest& request);
Status CheckTokenSeconds(std::int64_t seconds);
// Stores the command's token, and returns its id.
std::string AddToken(ApplyContext& context, std::string_view user, std::int64_t ttl);

// tenant_commands.cc
Status ApplyTenantAdd(ApplyContext& context, holdfastpb::TenantAddRequest& request);
Status ApplyTenantSet(ApplyContext& context, const holdfastpb::TenantSetRequest& request);
Status ApplyTenantRemove(ApplyContext& context, const holdfastpb::TenantRemoveRequest& request);
Status ApplyTenantApply(ApplyContext& context, const holdfastpb::TenantApplyRequest& request);
Status ApplyTenantPut(ApplyContext& context, const holdfastpb::TenantPutRequest& request);
Status ApplyProxyGrant(ApplyContext& context, const holdfastpb::ProxyGrantRequest& request);
Status ApplyProxyRevoke(ApplyContext& context, const holdfastpb::ProxyGrantRequest& request);
}  // namespace holdfast
