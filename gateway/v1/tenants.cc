// /v1/tenants, with their tokens.
#include "core/api/tenant.pb.h"
#include "core/base/logger.h"
#include "gateway/json/document.h"
#include "gateway/tenants/requests.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
namespace hf = holdfastpb;

// The time that a purge takes grows with the tenant's size.
constexpr Duration kRemovalTimeout = 10min;

Status ParseBody(V1Call& call, JsonDocument& document) {
  const std::string body = call.TakeBody();
  HOLDFAST_TRY(document.Parse(body));
  return document.RefuseRepeatedNames(body);
}

Status ReadInto(google::protobuf::Message& message, const json::object& object) {
  const Result<std::string> wire = ObjectToWire(*message.GetDescriptor(), object);
  HOLDFAST_TRY(wire);
  HOLDFAST_CHECK(message.MergeFromString(*wire));
  return {};
}

// The prefix and the settings are in one flat object.
Status ReadNewTenant(const json::object& object, hf::TenantAddRequest& request) {
  json::object prefix;
  json::object rest;
  for (const json::key_value_pair& member : object) {
    const bool is_prefix =
        IsSameName(member.key(), "prefix") || IsSameName(member.key(), "prefix_base64");
    (is_prefix ? prefix : rest).emplace(member.key(), member.value());
  }
  HOLDFAST_TRY(ReadInto(request, prefix));
  return ReadInto(*request.mutable_settings(), rest);
}

Result<hf::TenantApplyRequest> ReadTenantDocument(V1Call& call) {
  JsonDocument document;
  HOLDFAST_TRY(ParseBody(call, document));
  HOLDFAST_ASSIGN(const json::array definitions, DefinitionsIn(document.root()));
  hf::TenantApplyRequest request;
  for (const json::value& definition : definitions) {
    HOLDFAST_ASSIGN(*request.add_tenants(), ReadDefinition(definition));
  }
  return request;
}

void AddOrAdjustTenant(V1Call& call, const json::object& body) {
  hf::TenantAddRequest request;
  const Status read = ReadNewTenant(body, request);
  if (!read.ok()) return call.Refuse(read.error());
  if (request.prefix().empty()) {
    return call.Refuse({400, R"(a tenant needs a prefix, as in {"prefix": "app/"})"});
  }
  request.set_name(call.arguments().segment());
  request.set_token_ttl(call.arguments().Seconds("ttl").value_or(0));
  call.Ask<hf::TenantAddResponse>(
      Method::kTenantAdd, request, [&call, settings = request.settings()](auto& answer) {
        const Status taken = CheckWritePrefixesTaken(settings, answer.tenant());
        answer.clear_header();
        taken.ok() ? call.Reply(MessageJson(answer)) : call.Refuse(taken.error());
      });
}

void ReplaceTenant(V1Call& call, const json::object& body) {
  const std::string& name = call.arguments().segment();
  Result<hf::TenantDefinition> definition = ReadDefinition(body);
  if (!definition.ok()) return call.Refuse(definition.error());
  if (!definition->name().empty() && definition->name() != name) {
    return call.Refuse({400, "the body defines tenant " + Quoted(definition->name()) +
                                 ", but the path names " + Quoted(name)});
  }
  hf::TenantPutRequest request;
  *request.mutable_tenant() = std::move(*definition);
  request.mutable_tenant()->set_name(name);
  request.set_token_ttl(call.arguments().Seconds("ttl").value_or(0));
  AskAndReply<hf::TenantAddResponse>(call, Method::kTenantPut, request);
}

// Sends {"NAME":[...]} as the items arrive. `items` gives the list in a part of the response.
template <typename Response, typename Items>
void StreamList(V1Call& call, Method method, const google::protobuf::MessageLite& request,
                std::string_view name, Items items) {
  call.json() = "{\"" + std::string(name) + "\":[";
  const auto write = [&call, items, comma = ""](std::uint32_t, std::string_view fields) mutable {
    Response part;
    if (!ParseFields(fields, part)) return false;
    for (const auto& item : items(part)) {
      call.json().append(std::exchange(comma, ",")) += MessageJson(item);
    }
    return true;
  };
  call.Stream(method, request, write, [&call] { call.json() += "]}"; });
}

constexpr auto kTenantsOf = [](const auto& part) -> const auto& { return part.tenants(); };
}  // namespace

void ListTenants(V1Call& call) {
  if (call.arguments().Flag("export")) {
    return StreamList<hf::TenantExportResponse>(call, Method::kTenantExport, hf::TenantGetRequest(),
                                                "tenants", kTenantsOf);
  }
  StreamList<hf::TenantListResponse>(call, Method::kTenantList, hf::TenantListRequest(), "tenants",
                                     kTenantsOf);
}

void GetTenant(V1Call& call) {
  hf::TenantGetRequest request;
  request.set_name(call.arguments().segment());
  if (call.arguments().Flag("export")) {
    return call.Ask<hf::TenantExportResponse>(
        Method::kTenantExport, request, [&call](const auto& answer) {
          if (answer.tenants_size() != 1) return call.Refuse({502, "the answer has no tenant"});
          call.Reply(MessageJson(answer.tenants(0)));
        });
  }
  call.Ask<hf::TenantResponse>(Method::kTenantGet, request, [&call](const auto& answer) {
    call.Reply(MessageJson(answer.tenant()));
  });
}

void ApplyTenants(V1Call& call) {
  Result<hf::TenantApplyRequest> request = ReadTenantDocument(call);
  if (!request.ok()) return call.Refuse(request.error());
  request->set_prune(call.arguments().Flag("prune"));
  AskAndReply<hf::TenantApplyResponse>(
      call, call.arguments().Flag("dry_run") ? Method::kTenantPlan : Method::kTenantApply,
      *request);
}

void PutTenant(V1Call& call) {
  JsonDocument document;
  const Status parsed = ParseBody(call, document);
  if (!parsed.ok()) return call.Refuse(parsed.error());
  IsWholeDefinition(document.root()) ? ReplaceTenant(call, document.root())
                                     : AddOrAdjustTenant(call, document.root());
}

void ChangeTenant(V1Call& call) {
  JsonDocument document;
  hf::TenantSetRequest request;
  Status read = ParseBody(call, document);
  if (read.ok()) read = ReadInto(*request.mutable_settings(), document.root());
  if (!read.ok()) return call.Refuse(read.error());
  request.set_name(call.arguments().segment());
  call.Ask<hf::TenantResponse>(
      Method::kTenantSet, request, [&call, settings = request.settings()](const auto& answer) {
        const Status taken = CheckWritePrefixesTaken(settings, answer.tenant());
        taken.ok() ? call.Reply(MessageJson(answer.tenant())) : call.Refuse(taken.error());
      });
}

void RemoveTenant(V1Call& call) {
  hf::TenantRemoveRequest request;
  request.set_name(call.arguments().segment());
  request.set_purge(call.arguments().Flag("purge"));
  AskAndReply<hf::TenantRemoveResponse>(call, Method::kTenantRemove, request,
                                        request.purge() ? kRemovalTimeout : kHttpTimeout);
}

void ListTokens(V1Call& call) {
  hf::TokenListRequest request;
  request.set_user(call.arguments().segment());
  StreamList<hf::TokenListResponse>(call, Method::kTokenList, request, "tokens",
                                    [](const auto& part) -> const auto& { return part.tokens(); });
}

void CreateToken(V1Call& call) {
  const Arguments& arguments = call.arguments();
  hf::TokenCreateRequest request;
  request.set_user(arguments.segment());
  request.set_ttl(arguments.Seconds("ttl").value_or(0));
  request.set_rotate(arguments.Seconds("rotate").has_value());
  request.set_overlap(arguments.Seconds("rotate").value_or(0));
  request.set_label(arguments.Text("label").value_or(""));
  request.set_read_only(arguments.Flag("read_only"));
  if (!IsUtf8(request.label())) return call.Refuse({400, "a label must be UTF-8"});
  AskAndReply<hf::TokenResponse>(call, MethodFor(request), request);
}

void RevokeToken(V1Call& call) {
  hf::TokenRevokeRequest request;
  request.set_user(call.arguments().segment(0));
  request.set_token_id(call.arguments().segment(1));
  AskAndReply<hf::TokenRevokeResponse>(call, Method::kTokenRevoke, request);
}

void RevokeAllTokens(V1Call& call) {
  hf::TokenRevokeRequest request;
  request.set_user(call.arguments().segment());
  request.set_all(call.arguments().Flag("all"));
  AskAndReply<hf::TokenRevokeResponse>(call, Method::kTokenRevoke, request);
}
}  // namespace holdfast::gateway
