#include "core/api/etcd/cluster.pb.h"
#include "core/api/node.pb.h"
#include "core/api/wire_scan.h"
#include "core/server/handlers/calls.h"

namespace holdfast {
namespace {
bool ResyncsThisMember(const Serving& serving, const Request& request) {
  return request.method() == Method::kResync &&
         wire::FindNumber(request.bytes(), holdfastpb::ResyncRequest::kMemberFieldNumber) ==
             Raw(serving.consensus.status().self);
}
}  // namespace

void ServeMemberList(Serving& serving, Authenticator& authenticator, const CallPtr& call) {
  const auto list = [&serving, &authenticator, call](const Status& confirmed) {
    HOLDFAST_TRY_OR_FINISH(call, confirmed);
    authenticator.IdentifyIfAny(call, [&serving, call](bool known) {
      if (serving.TurnAwayIfDistrusted(*call)) return;
      serving.consensus.ServeCluster(call, /*brief=*/!known);
    });
  };
  // What the caller may see must be as fresh as the list.
  constexpr auto kLinearizable = etcdserverpb::MemberListRequest::kLinearizableFieldNumber;
  if (wire::FindNumber(call->request(), kLinearizable) == 0) return list({});
  serving.consensus.ReadIndex(list);
}

// These are not commands, so nothing checks the caller's permission when they are applied. Only a
// ReadIndex shows that it has not been revoked, or that auth has not been turned on.
void ServeClusterChange(Desk& desk, Request request) {
  Serving& serving = desk.serving;
  const auto serve = [&serving](Request ready) {
    serving.consensus.ServeCluster(std::move(ready.call), /*brief=*/false);
  };
  // A member refuses ClusterInit whoever asks.
  if (request.method() == Method::kClusterInit) return serve(std::move(request));
  if (!serving.distrusted()) return desk.door.AfterReadIndex(std::move(request), serve);
  // A member under repair has no ReadIndex, so it only lets callers wait for that repair.
  if (ResyncsThisMember(serving, request)) return serve(std::move(request));
  serving.Dismiss(*request.call, serving.problem());
}
}  // namespace holdfast
