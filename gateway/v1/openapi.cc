// /v1/openapi.json: the table of routes, and the schemas that it names.
#include <google/protobuf/descriptor.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "core/base/text.h"
#include "core/base/version.h"
#include "gateway/json/transcode.h"
#include "gateway/v1/routes.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// The schemas of the JSON that this folder writes by hand, in a short form: a field's type is a
// JSON type, "bytes", the name of a schema, or one of those in brackets for a list.
constexpr std::string_view kSchemas = R"({
  "KeyValue": {"key": "bytes", "value": "bytes", "mod_revision": "integer",
               "create_revision": "integer", "version": "integer", "lease": "string",
               "folder": "boolean"},
  "List": {"kvs": ["KeyValue"], "revision": "integer", "count": "integer", "more": "boolean",
           "cursor": "string"},
  "Stored": {"key": "bytes", "mod_revision": "integer", "revision": "integer", "lease": "string"},
  "Deleted": {"deleted": "integer", "revision": "integer"},
  "Event": {"type": "string", "key": "bytes", "value": "bytes", "mod_revision": "integer",
            "create_revision": "integer", "version": "integer", "lease": "string",
            "prev": "KeyValue", "more": "boolean", "revision": "integer", "title": "string",
            "status": "integer", "detail": "string"},
  "Txn": {"if": ["Condition"], "then": ["Operation"], "else": ["Operation"]},
  "Condition": {"key": "bytes", "prefix": "boolean", "op": "string", "exists": "boolean",
                "value": "bytes", "mod_revision": "integer", "create_revision": "integer",
                "version": "integer", "lease": "string"},
  "Operation": {"put": "Put", "get": "Get", "delete": "Delete", "txn": "Txn"},
  "Put": {"key": "bytes", "value": "bytes", "lease": "string", "ignore_lease": "boolean"},
  "Get": {"key": "bytes", "prefix": "boolean", "keys": "boolean", "limit": "integer"},
  "Delete": {"key": "bytes", "prefix": "boolean", "all": "boolean"},
  "TxnResult": {"succeeded": "boolean", "revision": "integer", "results": ["OperationResult"]},
  "OperationResult": {"put": "Stored", "get": "List", "delete": "Deleted", "txn": "TxnResult"},
  "History": {"changes": ["HistoryChange"], "revision": "integer", "compact_revision": "integer",
              "more": "boolean", "cursor": "string"},
  "HistoryChange": {"type": "string", "key": "bytes", "value": "bytes", "mod_revision": "integer",
                    "create_revision": "integer", "version": "integer", "lease": "string",
                    "time": "string", "caller": "Author"},
  "Author": {"kind": "string", "user": "bytes", "token_id": "string", "address": "bytes"},
  "Reverted": {"revision": "integer", "to": "integer", "created": "integer", "updated": "integer",
               "deleted": "integer", "skipped": "integer", "dry_run": "boolean",
               "changes": ["RevertChange"], "more": "boolean", "cursor": "string"},
  "RevertChange": {"type": "string", "key": "bytes", "value": "bytes", "lease": "string",
                   "prev_value": "bytes"},
  "ExportedKey": {"key": "bytes", "value": "bytes", "lease": "string"},
  "Loaded": {"revision": "integer", "created": "integer", "updated": "integer",
             "unchanged": "integer", "leases_dropped": "integer"},
  "Lease": {"lease": "string", "ttl": "integer"},
  "LeaseList": {"leases": ["string"]},
  "LeaseDetail": {"lease": "string", "ttl": "integer", "remaining": "integer", "keys": ["Key"]},
  "Key": {"key": "bytes"},
  "Password": {"name": "string", "password": "string"},
  "Login": {"token": "string"},
  "LoggedOut": {"logged_out": "boolean"},
  "Revoked": {"lease": "string", "revision": "integer"},
  "Lock": {"lock": "bytes", "key": "bytes", "value": "bytes", "lease": "string",
           "fencing_token": "integer"},
  "AlarmList": {"alarms": ["Alarm"]},
  "Alarm": {"alarm": "string", "member_id": "string"},
  "Compacted": {"compacted_revision": "integer"},
  "MemberList": {"members": ["Member"]},
  "Member": {"id": "string", "name": "string", "peer_urls": ["string"], "client_urls": ["string"],
             "learner": "boolean"},
  "NewTenant": {"prefix": "bytes"},
  "NewPassword": {"password": "string"},
  "Status": {},
  "Problem": {"title": "string", "status": "integer", "detail": "string",
              "did_you_mean": "bytes", "mod_revision": "integer"}
})";

constexpr std::string_view kSkeleton = R"({
  "openapi": "3.1.0",
  "info": {"title": "Holdfast",
           "description": "Keys and values are text, or under NAME_base64 if they are not UTF-8. Lease ids are strings in hex."},
  "security": [{}, {"token": []}, {"password": []}, {"certificate": []}],
  "paths": {},
  "components": {
    "securitySchemes": {"token": {"type": "http", "scheme": "bearer"},
                        "password": {"type": "http", "scheme": "basic"},
                        "certificate": {"type": "mutualTLS"}},
    "schemas": {
      "Bytes": {"type": "string", "contentMediaType": "application/octet-stream"},
      "Text": {"type": "string"},
      "KeyOrList": {"anyOf": [{"$ref": "#/components/schemas/KeyValue"},
                              {"$ref": "#/components/schemas/List"}]},
      "Empty": {"type": "object"},
      "OpenApi": {"type": "object"}}}
})";

json::object& Child(json::object& parent, std::string_view name) {
  json::value& child = parent[name];
  return child.is_object() ? child.get_object() : child.emplace_object();
}

// The name of a schema starts with a capital letter, and that of a JSON type does not.
json::object SchemaOf(std::string_view type) {
  if (type.front() < 'a')
    return {{"$ref", json::string("#/components/schemas/" + std::string(type))}};
  return {{"type", json::string(type == "bytes" ? "string" : type)}};
}

void AddField(json::object& schemas, std::string_view schema_name, std::string_view name,
              std::string_view type, bool list) {
  json::object& schema = Child(schemas, schema_name);
  schema["type"] = "object";
  json::object property = SchemaOf(type);
  if (list) property = json::object{{"items", property}, {"type", "array"}};
  if (type == "bytes") Child(schema, "properties")[std::string(name) + "_base64"] = property;
  Child(schema, "properties")[name] = std::move(property);
}

// Adds the schema of a message as WireToJson writes it in /v1's dialect, without its header.
void AddMessage(json::object& schemas, std::string_view schema_name, const Descriptor& type) {
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    if (field.name() == "header") continue;
    std::string_view kind = "integer";
    if (field.type() == FieldDescriptor::TYPE_MESSAGE) {
      kind = field.message_type()->name();
      if (!schemas.contains(kind)) AddMessage(schemas, kind, *field.message_type());
    } else if (field.type() == FieldDescriptor::TYPE_BYTES) {
      kind = "bytes";
    } else if (field.type() == FieldDescriptor::TYPE_BOOL) {
      kind = "boolean";
    } else if (field.type() == FieldDescriptor::TYPE_DOUBLE) {
      kind = "number";
    } else if (field.type() == FieldDescriptor::TYPE_STRING ||
               field.type() == FieldDescriptor::TYPE_ENUM ||
               (field.type() == FieldDescriptor::TYPE_UINT64 && IsIdField(field.name()))) {
      kind = "string";
    }
    AddField(schemas, schema_name, field.name(), kind, field.is_repeated());
  }
}

void AddSchemas(json::object& schemas) {
  const json::value written = json::parse(kSchemas);
  for (const json::key_value_pair& schema : written.as_object()) {
    for (const json::key_value_pair& field : schema.value().as_object()) {
      const bool list = field.value().is_array();
      AddField(schemas, schema.key(), field.key(),
               (list ? field.value().at(0) : field.value()).as_string(), list);
    }
  }
  for (const Method method :
       {Method::kTenantAdd, Method::kTenantList, Method::kTenantRemove, Method::kTenantApply,
        Method::kTenantExport, Method::kTokenList, Method::kVerify, Method::kTokenCreate,
        Method::kTokenRevoke, Method::kUserList, Method::kExplain, Method::kEvents, Method::kTop}) {
    const Descriptor& answer = *InfoOf(method).response();
    AddMessage(schemas, answer.name(), answer);
  }
  for (const Method method : {Method::kHostList, Method::kHostRevoke, Method::kEnrolTokenCreate,
                              Method::kEnrolTokenList}) {
    const Descriptor& answer = *InfoOf(method).response();
    AddMessage(schemas, answer.name(), answer);
  }
  const Descriptor& settings =
      *InfoOf(Method::kTenantSet).request()->FindFieldByName("settings")->message_type();
  AddMessage(schemas, "TenantSettings", settings);
  AddMessage(schemas, "NewTenant", settings);
  AddMessage(schemas, "NewTenant",
             *InfoOf(Method::kTenantPut).request()->FindFieldByName("tenant")->message_type());
  const Descriptor& status = *InfoOf(Method::kDescribe).response();
  AddMessage(schemas, "Status", *status.FindFieldByName("header")->message_type());
  AddMessage(schemas, "Status", status);
}

json::object ParameterOf(std::string_view name, std::string_view place, std::string_view type,
                         std::string_view help) {
  return {{"name", json::string(name)},
          {"in", json::string(place)},
          {"required", place == "path"},
          {"description", json::string(help)},
          {"schema", SchemaOf(type)}};
}

json::array ParametersOf(const Route& route) {
  json::array parameters;
  for (const std::string_view part : SplitList(route.pattern, '/')) {
    if (!part.starts_with('{')) continue;
    parameters.push_back(ParameterOf(part.substr(1, part.size() - 2), "path", "string",
                                     "Percent-decoded, byte for byte."));
  }
  if (route.pattern.ends_with("{key}")) {
    parameters.push_back(ParameterOf("key", "query", "string", "The key, if the path has none."));
  }
  for (const Parameter& each : route.parameters) {
    const bool number = each.kind == Parameter::kNumber;
    const std::string_view type = each.kind == Parameter::kFlag ? "boolean"
                                  : number                      ? "integer"
                                                                : "string";
    parameters.push_back(ParameterOf(each.name, "query", type, each.help));
  }
  if (route.pattern == "/v1/kv/{key}") {
    parameters.push_back(ParameterOf("If-Match", "header", "string",
                                     "Only if the key has this ETag, or with * exists."));
    parameters.push_back(ParameterOf("If-None-Match", "header", "string",
                                     "Only if it has not, or with * does not exist."));
  }
  if (route.answer == "Event") {
    parameters.push_back(
        ParameterOf("Last-Event-ID", "header", "string", "Resume after this event."));
  }
  return parameters;
}

void AddContent(json::object& owner, std::string_view media_type, std::string_view schema_name) {
  Child(Child(owner, "content"), media_type)["schema"] = SchemaOf(schema_name);
}

json::object& AddResponse(json::object& operation, std::string_view status,
                          std::string_view description) {
  json::object& response = Child(Child(operation, "responses"), status);
  response["description"] = description;
  return response;
}

std::string_view MediaTypeOf(std::string_view schema_name) {
  if (schema_name == kBytesSchema) return "*/*";
  if (schema_name == kExportSchema) return "application/x-ndjson";
  return schema_name == kTextSchema ? "text/plain" : "application/json";
}

json::object OperationOf(const Route& route) {
  json::object operation{{"summary", json::string(route.summary)},
                         {"parameters", ParametersOf(route)}};
  if (!route.body.empty()) {
    AddContent(Child(operation, "requestBody"), MediaTypeOf(route.body), route.body);
  }
  if (route.answer == "Event") {
    json::object& stream = AddResponse(operation, "200", "A stream of events.");
    AddContent(stream, "application/x-ndjson", route.answer);
    AddContent(stream, "text/event-stream", route.answer);
    AddResponse(operation, "101", "A WebSocket, with one event in each message.");
  } else {
    AddContent(AddResponse(operation, "200", "Done."), MediaTypeOf(route.answer), route.answer);
  }
  if (route.method == "GET" && route.pattern == "/v1/kv/{key}") {
    for (const std::string_view raw : {"text/plain", "application/octet-stream"}) {
      AddContent(AddResponse(operation, "200", "Done."), raw, kBytesSchema);
    }
    AddResponse(operation, "304",
                "The ETag in If-None-Match holds, or nothing changed in the wait.");
  }
  AddContent(AddResponse(operation, "default", "An error, with its cause."),
             "application/problem+json", "Problem");
  return operation;
}
}  // namespace

std::string OpenApiDocument() {
  json::object document = json::parse(kSkeleton).as_object();
  Child(document, "info")["version"] = kVersion;
  AddSchemas(Child(Child(document, "components"), "schemas"));
  for (const Route& route : AllRoutes()) {
    json::object& path = Child(Child(document, "paths"), route.pattern);
    path[Lowered(route.method)] = OperationOf(route);
    if (route.method == "GET" && route.run != nullptr) path["head"] = OperationOf(route);
  }
  return json::serialize(document);
}
}  // namespace holdfast::gateway
