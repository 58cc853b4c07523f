#pragma once
#include <limits>
#include <string>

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
Status ApplyCompact(Applying& applying);
Status ApplyCompactUnowned(Applying& applying);

// lease_commands.cc
Status ApplyLeaseGrant(Applying& applying);
Status ApplyLeaseRevoke(Applying& applying);
Status ApplyRenew(Applying& applying);
Status ApplyExpire(Applying& applying);
// Removes the lease, and deletes its keys without committing. Returns how many there were.
std::int64_t DropLease(Store& store, LeaseId id);

// import_commands.cc
Status ApplyImport(Applying& applying);

// user_commands.cc
Status ApplyAuthEnable(Applying& applying);
Status ApplyAuthDisable(Applying& applying);
Status ApplyUserAdd(Applying& applying);
Status ApplyUserDelete(Applying& applying);
Status ApplyUserChangePassword(Applying& applying);
Status ApplyUserGrantRole(Applying& applying);
Status ApplyUserRevokeRole(Applying& applying);
Status ApplyRoleAdd(Applying& applying);
Status ApplyRoleDelete(Applying& applying);
Status ApplyRoleGrantPermission(Applying& applying);
Status ApplyRoleRevokePermission(Applying& applying);
// With all that names it.
void EraseUser(Store& store, const std::string& name);
void EraseRole(AccessTables& tables, const std::string& name);

// tenant_commands.cc
Status ApplyAuthInit(Applying& applying);
Status ApplyTenantAdd(Applying& applying);
Status ApplyTenantSet(Applying& applying);
Status ApplyTenantRemove(Applying& applying);
Status ApplyTokenCreate(Applying& applying);
Status ApplyTokenRevoke(Applying& applying);
Status ApplyProxyGrant(Applying& applying);
Status ApplyProxyRevoke(Applying& applying);
}  // namespace holdfast
