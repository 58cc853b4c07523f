// /v1/tenants, /v1/status and /v1/events.
#include "core/api/node.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/event_kinds.h"
#include "gateway/json/document.h"
#include "gateway/v1/call.h"
#include "gateway/v1/json.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
namespace hf = holdfastpb;

// The time that a purge takes grows with the tenant's size.
constexpr Duration kRemovalTimeout = 10min;

Status ReadInto(google::protobuf::Message& message, const json::object& object) {
  const Result<std::string> wire = ObjectToWire(*message.GetDescriptor(), object);
  HOLDFAST_TRY(wire);
  HOLDFAST_CHECK(message.MergeFromString(*wire));
  return {};
}

// Reads a tenant's settings from one flat JSON object. If `owner` is given, the object's prefix is
// read into it.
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

template <typename Response, typename Message>
void AskAndReply(V1Call& call, Method method, const Message& request,
                 Duration limit = kHttpTimeout) {
  const auto reply = [&call](Response& answer) {
    answer.clear_header();
    call.Reply(MessageJson(answer));
  };
  call.Ask<Response>(method, request, reply, limit);
}

template <typename Message>
void AskAndReplyWithTenant(V1Call& call, Method method, Message request) {
  request.set_name(call.arguments().segment());
  call.Ask<hf::TenantResponse>(
      method, request, [&call](const auto& answer) { call.Reply(MessageJson(answer.tenant())); });
}
}  // namespace

void ListTenants(V1Call& call) {
  call.json() = R"({"tenants":[)";
  const auto write = [&call, comma = ""](std::uint32_t, std::string_view fields) mutable {
    hf::TenantListResponse list;
    if (!ParseFields(fields, list)) return false;
    for (const hf::Tenant& tenant : list.tenants()) {
      call.json().append(std::exchange(comma, ",")) += MessageJson(tenant);
    }
    return true;
  };
  call.Stream(Method::kTenantList, hf::TenantListRequest(), write,
              [&call] { call.json() += "]}"; });
}

void GetTenant(V1Call& call) {
  AskAndReplyWithTenant(call, Method::kTenantGet, hf::TenantGetRequest());
}

void AddTenant(V1Call& call) {
  hf::TenantAddRequest request;
  const Status read = ReadSettings(call.TakeBody(), *request.mutable_settings(), &request);
  if (!read.ok()) return call.Refuse(read.error());
  if (request.prefix().empty()) {
    return call.Refuse({400, R"(a tenant needs a prefix, as in {"prefix": "app/"})"});
  }
  request.set_name(call.arguments().segment());
  request.set_token_ttl(call.arguments().Seconds("ttl").value_or(0));
  AskAndReply<hf::TenantAddResponse>(call, Method::kTenantAdd, request);
}

void ChangeTenant(V1Call& call) {
  hf::TenantSetRequest request;
  const Status read = ReadSettings(call.TakeBody(), *request.mutable_settings(), nullptr);
  read.ok() ? AskAndReplyWithTenant(call, Method::kTenantSet, request) : call.Refuse(read.error());
}

void RemoveTenant(V1Call& call) {
  hf::TenantRemoveRequest request;
  request.set_name(call.arguments().segment());
  request.set_purge(call.arguments().Flag("purge"));
  AskAndReply<hf::TenantRemoveResponse>(call, Method::kTenantRemove, request,
                                        request.purge() ? kRemovalTimeout : kHttpTimeout);
}

void CreateToken(V1Call& call) {
  const Arguments& arguments = call.arguments();
  hf::TokenCreateRequest request;
  request.set_user(arguments.segment());
  request.set_ttl(arguments.Seconds("ttl").value_or(0));
  request.set_rotate(arguments.Seconds("rotate").has_value());
  request.set_overlap(arguments.Seconds("rotate").value_or(0));
  AskAndReply<hf::TokenResponse>(call, Method::kTokenCreate, request);
}

void RevokeToken(V1Call& call) {
  hf::TokenRevokeRequest request;
  request.set_user(call.arguments().segment(0));
  request.set_token_id(call.arguments().segment(1));
  AskAndReply<hf::TokenRevokeResponse>(call, Method::kTokenRevoke, request);
}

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
