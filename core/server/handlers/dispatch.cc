#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/import_calls.h"

namespace holdfast {
namespace {
Status CheckFeatureLevel(Method method, std::uint32_t level) {
  if (level >= InfoOf(method).feature_level) return {};
  return errors::kNotCapable.Because(
      fmt::format("{} needs feature level {}, and the cluster is at {}; upgrade every member, and "
                  "lift any --max-feature-level",
                  ActionName(method), InfoOf(method).feature_level, level));
}
}  // namespace

void Dispatch(Desk& desk, Request request) {
  if (!desk.door.Review(request)) return;
  HOLDFAST_TRY_OR_FINISH(
      request.call,
      CheckFeatureLevel(request.method(), desk.serving.consensus.status().feature_level));
  using enum Method;
  switch (request.method()) {
    case kRange:
    case kRangeStream:
      return ServeRange(desk, std::move(request));
    case kPut:
      return ServePut(desk, std::move(request));
    case kDeleteRange:
      return ServeDeleteRange(desk, std::move(request));
    case kTxn:
      return ServeTxn(desk, std::move(request));
    case kCompact:
      return ServeCompact(desk, std::move(request));
    case kLeaseGrant:
      return desk.writes.ProposeGrowth(std::move(request));
    case kLeaseRevoke:
    case kOpenSession:
      return desk.writes.Propose(std::move(request));
    case kLeaseTimeToLive:
      return ServeTimeToLive(desk, std::move(request));
    case kLeaseLeases:
      return ServeLeaseList(desk, std::move(request));
    case kMemberAdd:
    case kMemberRemove:
    case kMemberUpdate:
    case kMemberPromote:
    case kMoveLeader:
    case kResync:
    case kVerify:
    case kClusterInit:
      return ServeClusterChange(desk, std::move(request));
    case kAlarm:
      return ServeAlarm(desk, std::move(request));
    case kDefragment:
      return ServeDefragment(desk, std::move(request));
    case kHash:
      return ServeHash(desk, request);
    case kHashKV:
      return ServeHashKv(desk, std::move(request));
    case kSnapshot:
      return ServeSnapshot(desk, std::move(request));
    case kDowngrade:
      return ServeDowngrade(request);
    case kImport:
      return ServeImport(desk, std::move(request));
    case kDescribe:
      return ServeDescribe(desk.serving, request);
    case kEvents:
      return ServeEvents(desk.serving, *request.call);
    case kAuthStatus:
    case kUserGet:
    case kUserList:
    case kRoleGet:
    case kRoleList:
    case kTenantGet:
    case kTenantList:
    case kTokenList:
    case kProxyGrants:
    case kExplain:
      return ServeAccessQuery(desk, std::move(request));
    case kAuthEnable:
    case kAuthDisable:
    case kUserAdd:
    case kUserDelete:
    case kUserChangePassword:
    case kUserGrantRole:
    case kUserRevokeRole:
    case kRoleAdd:
    case kRoleDelete:
    case kRoleGrantPermission:
    case kRoleRevokePermission:
    case kAuthInit:
    case kTenantAdd:
    case kTenantSet:
    case kTenantRemove:
    case kTokenCreate:
    case kTokenRevoke:
    case kProxyGrant:
    case kProxyRevoke:
      return ServeAccessChange(desk, std::move(request));
    default:
      return request.call->Finish(kNotServedByMember);
  }
}
}  // namespace holdfast
