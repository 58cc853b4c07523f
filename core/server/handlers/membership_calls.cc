#include "core/api/etcd/cluster.pb.h"
#include "core/api/node.pb.h"
#include "core/api/wire_scan.h"
#include "core/server/handlers/calls.h"

namespace holdfast {
namespace {
bool ResyncsThisMember(const LocalMember& member, const Request& request) {
  return request.method() == Method::kResync &&
         wire::FindNumber(request.bytes(), holdfastpb::ResyncRequest::kMemberFieldNumber) ==
             Raw(member.consensus.status().self);
}
}  // namespace

void ServeMemberList(LocalMember& member, Authenticator& authenticator, const CallPtr& call) {
  const auto list = [&member, &authenticator, call](const Status& confirmed) {
    HOLDFAST_TRY_OR_FINISH(call, confirmed);
    authenticator.IdentifyIfAny(call, [&member, call](bool known) {
      if (member.RedirectIfUnable(*call)) return;
      member.consensus.ServeCluster(call, /*brief=*/!known);
    });
  };
  // What the caller may see must be as fresh as the list.
  constexpr auto kLinearizable = etcdserverpb::MemberListRequest::kLinearizableFieldNumber;
  if (wire::FindNumber(call->request(), kLinearizable) == 0) return list({});
  member.consensus.ReadIndex(list);
}

// These are not commands, so nothing checks the caller's permission when they are applied. Only a
// ReadIndex shows that it has not been revoked, or that auth has not been turned on.
void ServeClusterChange(HandlerContext& context, Request request) {
  LocalMember& member = context.member;
  const auto serve = [&member](Request ready) {
    member.consensus.ServeCluster(std::move(ready.call), /*brief=*/false);
  };
  // A member refuses ClusterInit whoever asks.
  if (request.method() == Method::kClusterInit) return serve(std::move(request));
  if (!member.damaged()) return context.authorizer.AfterReadIndex(std::move(request), serve);
  // A member under repair has no ReadIndex, so it only lets callers wait for that repair.
  if (ResyncsThisMember(member, request)) return serve(std::move(request));
  member.Redirect(*request.call, member.problem());
}
}  // namespace holdfast
