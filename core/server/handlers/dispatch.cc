#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/import_calls.h"
#include "core/state/apply/apply.h"

namespace holdfast {
namespace {
Status CheckFeatureLevel(Method method, std::uint32_t level) {
  if (level >= InfoOf(method).feature_level) return {};
  return errors::kNotCapable.Because(
      fmt::format("{} needs feature level {}, and the cluster is at {}; upgrade every member, and "
                  "lift any --max-feature-level",
                  ActionName(method), InfoOf(method).feature_level, level));
}

// These calls do not pass through the log, where permissions are checked again. A member that lags
// may not know that auth is on, and its store would make a stale backup, so it catches up first.
template <typename Handler>
void ServeFromOwnStore(Desk& desk, Request request, Handler* serve) {
  desk.door.AfterReadIndexUnlessLeaderless(
      std::move(request), [&desk, serve](Request ready) { serve(desk, std::move(ready)); });
}

// The services for users, roles, tenants and tokens have one handler for reads and one for writes.
void ServeIfAboutAccess(Desk& desk, Request request) {
  const MethodInfo& row = InfoOf(request.method());
  if (row.path.starts_with("/etcdserverpb.Auth/") || row.path.starts_with("/holdfastpb.Access/")) {
    if (row.effect == Effect::kReads) return ServeAccessQuery(desk, std::move(request));
    if (OpOf(row.method)) return ServeAccessChange(desk, std::move(request));
  }
  request.call->Finish(kNotServedByMember);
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
      return ServeLeaseGrant(desk, std::move(request));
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
      return ServeFromOwnStore(desk, std::move(request), ServeDefragment);
    case kHash:
      return ServeFromOwnStore(desk, std::move(request), ServeHash);
    case kHashKV:
      return ServeFromOwnStore(desk, std::move(request), ServeHashKv);
    case kSnapshot:
      return ServeFromOwnStore(desk, std::move(request), ServeSnapshot);
    case kDowngrade:
      return ServeDowngrade(request);
    case kImport:
      return ServeImport(desk, std::move(request));
    case kDescribe:
      return ServeFromOwnStore(desk, std::move(request), ServeDescribe);
    case kEvents:
      return ServeFromOwnStore(desk, std::move(request), ServeEvents);
    default:
      return ServeIfAboutAccess(desk, std::move(request));
  }
}
}  // namespace holdfast
