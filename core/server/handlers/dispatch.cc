#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/history/calls.h"
#include "core/server/handlers/hosts/host_calls.h"
#include "core/server/handlers/import_calls.h"
#include "core/server/handlers/top_calls.h"
#include "core/state/apply/apply.h"

namespace holdfast {
namespace {
// These calls do not pass through the log, where permissions are checked again. A member that lags
// may not know that auth is on, and its store would make a stale backup, so it catches up first.
template <typename Handler>
void ServeFromOwnStore(HandlerContext& context, Request request, Handler* serve) {
  context.authorizer.AfterReadIndexUnlessLeaderless(
      std::move(request), [&context, serve](Request ready) { serve(context, std::move(ready)); });
}

// The services for users, roles, tenants and tokens have one handler for reads and one for writes.
void ServeIfAboutAccess(HandlerContext& context, Request request) {
  const MethodInfo& row = InfoOf(request.method());
  if (row.path.starts_with("/etcdserverpb.Auth/") || row.path.starts_with("/holdfastpb.Access/")) {
    if (row.effect == Effect::kReads) return ServeAccessQuery(context, std::move(request));
    if (OpOf(row.method)) return ServeAccessChange(context, std::move(request));
  }
  request.call->Finish(kNotServedByMember);
}
}  // namespace

Error NeedsFeatureLevel(std::string_view feature, std::uint32_t needed, std::uint32_t level) {
  return errors::kNotCapable.Because(
      fmt::format("{} needs feature level {}, and the cluster is at {}; upgrade every member, and "
                  "lift any --max-feature-level",
                  feature, needed, level));
}

Status CheckFeatureLevel(Method method, std::uint32_t level) {
  if (level >= InfoOf(method).feature_level) return {};
  return NeedsFeatureLevel(ActionName(method), InfoOf(method).feature_level, level);
}

void Dispatch(HandlerContext& context, Request request) {
  if (!context.authorizer.Review(request)) return;
  HOLDFAST_TRY_OR_FINISH(
      request.call,
      CheckFeatureLevel(request.method(), context.member.consensus.status().feature_level));
  if (context.member.keys().deleting() &&
      CountsAllKeys(OpOf(request.method()).value_or(Op::kPut))) {
    return context.deletions.Hold(std::move(request));
  }
  using enum Method;
  switch (request.method()) {
    case kPut:
      return ServePut(context, std::move(request));
    case kDeleteRange:
      return ServeDeleteRange(context, std::move(request));
    case kTxn:
      return ServeTxn(context, std::move(request));
    case kCompact:
      return ServeCompact(context, std::move(request));
    case kListChanges:
      return ServeListChanges(context, std::move(request));
    case kRevisionAt:
      return ServeRevisionAt(context, std::move(request));
    case kPlanRevert:
      return ServePlanRevert(context, std::move(request));
    case kRevert:
    case kLoad:
      return ServeRewrite(context, std::move(request));
    case kStageLoad:
      return ServeStageLoad(context, std::move(request));
    case kLeaseGrant:
      return ServeLeaseGrant(context, std::move(request));
    case kLeaseRevoke:
      return ServeLeaseRevoke(context, std::move(request));
    case kOpenSession:
      return context.writes.Propose(std::move(request));
    case kLeaseTimeToLive:
      return ServeTimeToLive(context, std::move(request));
    case kLeaseLeases:
      return ServeLeaseList(context, std::move(request));
    case kMemberAdd:
    case kMemberRemove:
    case kMemberUpdate:
    case kMemberPromote:
    case kMoveLeader:
    case kResync:
    case kVerify:
    case kClusterInit:
      return ServeClusterChange(context, std::move(request));
    case kLogOut:
      return context.authorizer.AfterReadIndex(
          std::move(request), [&context](const Request& ready) { ServeLogOut(context, ready); });
    case kHostList:
    case kHostRevoke:
    case kEnrolTokenCreate:
    case kEnrolTokenList:
    case kEnrolTokenRevoke:
    case kAuthorityReplace:
      return ServeHostCall(context, std::move(request));
    case kAlarm:
      return ServeAlarm(context, std::move(request));
    case kDefragment:
      return ServeFromOwnStore(context, std::move(request), ServeDefragment);
    case kHash:
      return ServeFromOwnStore(context, std::move(request), ServeHash);
    case kHashKV:
      return ServeFromOwnStore(context, std::move(request), ServeHashKv);
    case kSnapshot:
      return ServeFromOwnStore(context, std::move(request), ServeSnapshot);
    case kDowngrade:
      return ServeDowngrade(request);
    case kImport:
      return ServeImport(context, std::move(request));
    case kDescribe:
      return ServeFromOwnStore(context, std::move(request), ServeDescribe);
    case kEvents:
      return ServeFromOwnStore(context, std::move(request), ServeEvents);
    case kTop:
      return ServeFromOwnStore(context, std::move(request), ServeTop);
    default:
      return ServeIfAboutAccess(context, std::move(request));
  }
}
}  // namespace holdfast
