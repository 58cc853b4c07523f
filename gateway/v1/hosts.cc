#include "gateway/v1/hosts.h"

#include "core/api/hosts/hosts.pb.h"
#include "core/base/text.h"
#include "gateway/v1/bodies/json.h"

namespace holdfast::gateway {
namespace {
void ChangeRevocation(V1Call& call, bool undo) {
  holdfastpb::HostRevokeRequest request;
  request.set_name(call.arguments().segment());
  request.set_undo(undo);
  AskAndReply<holdfastpb::HostRevokeResponse>(call, Method::kHostRevoke, request);
}
}  // namespace

void ListHosts(V1Call& call) {
  AskAndReply<holdfastpb::HostListResponse>(call, Method::kHostList, holdfastpb::HostListRequest());
}

void RevokeHost(V1Call& call) { ChangeRevocation(call, /*undo=*/false); }
void UndoRevocation(V1Call& call) { ChangeRevocation(call, /*undo=*/true); }

void ListEnrolTokens(V1Call& call) {
  AskAndReply<holdfastpb::EnrolTokenListResponse>(call, Method::kEnrolTokenList,
                                                  holdfastpb::EnrolTokenListRequest());
}

void CreateEnrolToken(V1Call& call) {
  const Arguments& arguments = call.arguments();
  if (arguments.Seconds("ttl") == 0 || arguments.Seconds("valid_for") == 0 ||
      arguments.Number("uses") == 0)
    return call.Refuse({400, "ttl, valid_for and uses must be above 0, or be left out"});
  holdfastpb::EnrolTokenCreateRequest request;
  request.set_role(arguments.Text("role").value_or(""));
  request.set_name(arguments.Text("name").value_or(""));
  request.set_ttl(arguments.Seconds("ttl").value_or(0));
  request.set_max_uses(arguments.Number("uses").value_or(0));
  request.set_valid_for(arguments.Seconds("valid_for").value_or(0));
  const std::string hosts = arguments.Text("hosts").value_or("");
  for (const std::string_view host : SplitList(hosts, ',')) request.add_hosts(std::string(host));
  AskAndReply<holdfastpb::EnrolTokenResponse>(call, Method::kEnrolTokenCreate, request);
}

void RevokeEnrolToken(V1Call& call) {
  holdfastpb::EnrolTokenRevokeRequest request;
  request.set_id(call.arguments().segment());
  AskAndReply<holdfastpb::EnrolTokenResponse>(call, Method::kEnrolTokenRevoke, request);
}
}  // namespace holdfast::gateway
