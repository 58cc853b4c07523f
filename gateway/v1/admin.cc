// /v1/status and /v1/events.
#include "core/api/node.pb.h"
#include "core/base/event_kinds.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
namespace hf = holdfastpb;
}  // namespace

void GetStatus(V1Call& call) {
  call.Ask<hf::DescribeResponse>(Method::kDescribe, hf::DescribeRequest(),
                                 [&call](const auto& status) { call.Reply(StatusJson(status)); });
}

void GetEvents(V1Call& call) {
  const Arguments& arguments = call.arguments();
  hf::EventsRequest request;
  request.set_limit(arguments.Number("limit").value_or(0));
  request.set_within_us(arguments.Time("since").value_or(Duration()).count());
  request.set_kind(arguments.Text("kind").value_or(""));
  if (!request.kind().empty() && !IsEventKind(request.kind()))
    return call.Refuse({400, "kind is one of " + std::string(kEventKinds)});
  AskAndReply<hf::EventsResponse>(call, Method::kEvents, request);
}
}  // namespace holdfast::gateway
