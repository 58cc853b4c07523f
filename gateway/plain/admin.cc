// /v1/tenants, /v1/status, /v1/events and /v1/metrics.
#include "core/api/node.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/event_kinds.h"
#include "gateway/json/document.h"
#include "gateway/metrics.h"
#include "gateway/plain/call.h"
#include "gateway/plain/shapes.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
namespace hf = holdfastpb;

// A purge takes as long as the tenant is large.
constexpr Duration kRemovalTimeout = 10min;

Status ReadInto(google::protobuf::Message& message, const json::object& object) {
  const Result<std::string> wire = ObjectToWire(*message.GetDescriptor(), object);
  HOLDFAST_TRY(wire);
  HOLDFAST_CHECK(message.MergeFromString(*wire));
  return {};
}

// The body is one flat object. With `owner`, it also has the prefix, which goes there.
Status ReadSettings(const std::string& body, hf::TenantSettings& settings,
                    hf::TenantAddRequest* owner) {
  JsonDocument document;
  HOLDFAST_TRY(document.Parse(body));
  HOLDFAST_TRY(document.RefuseRepeatedNames(body));
  json::object prefix;
  json::object rest;
  for (const json::key_value_pair& member : document.root()) {
    const bool is_prefix =
        IsSameName(member.key(), "prefix") || IsSameName(member.key(), "prefix_base64");
    (is_prefix && owner != nullptr ? prefix : rest).emplace(member.key(), member.value());
  }
  if (owner != nullptr) HOLDFAST_TRY(ReadInto(*owner, prefix));
  return ReadInto(settings, rest);
}

template <typename Response, typename Request>
void Pass(PlainCall& call, Method method, const Request& request, Duration limit = kHttpTimeout) {
  const auto reply = [&call](Response& answer) {
    answer.clear_header();
    call.Reply(MessageJson(answer));
  };
  call.Ask<Response>(method, request, reply, limit);
}

template <typename Request>
void PassTenant(PlainCall& call, Method method, Request request) {
  request.set_name(call.arguments().segment());
  call.Ask<hf::TenantResponse>(
      method, request, [&call](const auto& answer) { call.Reply(MessageJson(answer.tenant())); });
}
}  // namespace

void ListTenants(PlainCall& call) {
  Pass<hf::TenantListResponse>(call, Method::kTenantList, hf::TenantListRequest());
}

void GetTenant(PlainCall& call) { PassTenant(call, Method::kTenantGet, hf::TenantGetRequest()); }

void AddTenant(PlainCall& call) {
  hf::TenantAddRequest request;
  const Status read = ReadSettings(call.TakeBody(), *request.mutable_settings(), &request);
  if (!read.ok()) return call.Refuse(read.error());
  if (request.prefix().empty()) {
    return call.Refuse({400, R"(a tenant needs a prefix, as in {"prefix": "app/"})"});
  }
  request.set_name(call.arguments().segment());
  request.set_token_ttl(call.arguments().Seconds("ttl").value_or(0));
  Pass<hf::TenantAddResponse>(call, Method::kTenantAdd, request);
}

void ChangeTenant(PlainCall& call) {
  hf::TenantSetRequest request;
  const Status read = ReadSettings(call.TakeBody(), *request.mutable_settings(), nullptr);
  read.ok() ? PassTenant(call, Method::kTenantSet, request) : call.Refuse(read.error());
}

void RemoveTenant(PlainCall& call) {
  hf::TenantRemoveRequest request;
  request.set_name(call.arguments().segment());
  request.set_purge(call.arguments().Flag("purge"));
  Pass<hf::TenantRemoveResponse>(call, Method::kTenantRemove, request,
                                 request.purge() ? kRemovalTimeout : kHttpTimeout);
}

void CreateToken(PlainCall& call) {
  const Arguments& arguments = call.arguments();
  hf::TokenCreateRequest request;
  request.set_user(arguments.segment());
  request.set_ttl(arguments.Seconds("ttl").value_or(0));
  request.set_rotate(arguments.Seconds("rotate").has_value());
  request.set_overlap(arguments.Seconds("rotate").value_or(0));
  Pass<hf::TokenResponse>(call, Method::kTokenCreate, request);
}

void RevokeToken(PlainCall& call) {
  hf::TokenRevokeRequest request;
  request.set_user(call.arguments().segment(0));
  request.set_token_id(call.arguments().segment(1));
  Pass<hf::TokenRevokeResponse>(call, Method::kTokenRevoke, request);
}

void GetStatus(PlainCall& call) {
  call.Ask<hf::DescribeResponse>(Method::kDescribe, hf::DescribeRequest(),
                                 [&call](const auto& status) { call.Reply(StatusJson(status)); });
}

void GetEvents(PlainCall& call) {
  const Arguments& arguments = call.arguments();
  hf::EventsRequest request;
  request.set_limit(arguments.Number("limit").value_or(0));
  request.set_within_us(arguments.Time("since").value_or(Duration()).count());
  request.set_kind(arguments.Text("kind").value_or(""));
  if (!request.kind().empty() && !IsEventKind(request.kind()))
    return call.Refuse({400, "kind is one of " + std::string(kEventKinds)});
  Pass<hf::EventsResponse>(call, Method::kEvents, request);
}

void GetTenantMetrics(PlainCall& call) {
  const auto reply = [&call](const hf::TenantListResponse& list) {
    call.exchange().Respond(200, kMetricsType, RenderTenantMetrics(list));
  };
  const std::optional<std::string> name = call.arguments().Text("tenant");
  if (!name)
    return call.Ask<hf::TenantListResponse>(Method::kTenantList, hf::TenantListRequest(), reply);
  hf::TenantGetRequest request;
  request.set_name(*name);
  call.Ask<hf::TenantResponse>(Method::kTenantGet, request, [reply](const auto& answer) {
    hf::TenantListResponse list;
    *list.add_tenants() = answer.tenant();
    reply(list);
  });
}
}  // namespace holdfast::gateway
