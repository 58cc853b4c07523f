#include "gateway/tenants/requests.h"

#include <algorithm>

#include "conf/units.h"
#include "core/api/errors.h"
#include "core/base/logger.h"
#include "gateway/json/document.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
namespace hf = holdfastpb;
using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

const FieldDescriptor* FieldNamed(const Descriptor& type, std::string_view name) {
  for (int i = 0; i < type.field_count(); ++i) {
    const std::string& own = type.field(i)->name();
    if (IsSameName(own, name) || IsSameName(own + "_base64", name)) return type.field(i);
  }
  return nullptr;
}

Result<json::object> Normalised(const Descriptor& type, const json::object& object);

// What it cannot read stays as it is, for ObjectToWire to refuse.
Status Normalise(const FieldDescriptor& field, json::value& value) {
  if (value.is_object() && field.message_type() != nullptr) {
    HOLDFAST_ASSIGN(value, Normalised(*field.message_type(), value.get_object()));
  } else if (value.is_string() && field.type() == FieldDescriptor::TYPE_BOOL) {
    if (const auto on = conf::ParseSwitch(value.get_string())) value = *on;
  } else if (value.is_string() && field.name() == "max_bytes") {
    const auto bytes = conf::ParseBytes(value.get_string());
    if (!bytes) return WrongType(field.name(), "a size such as 1572864, 64MiB or 2GB", value);
    value = *bytes;
  } else if (value.is_string() && field.name() == "permission") {
    for (const char* name : {"read", "write", "readwrite"}) {
      if (IsSameName(name, value.get_string())) value = name;
    }
  }
  return {};
}

Result<json::object> Normalised(const Descriptor& type, const json::object& object) {
  json::object out;
  for (const json::key_value_pair& member : object) {
    const FieldDescriptor* field = FieldNamed(type, member.key());
    if (field == nullptr && &type == hf::TenantDefinition::descriptor()) {
      if (FieldNamed(*hf::Tenant::descriptor(), member.key()) != nullptr) continue;
      if (IsSameName(member.key(), "password") || IsSameName(member.key(), "token")) {
        return Invalid(
            "a definition holds no secrets; use `holdfast tenant set --password-file` "
            "and `holdfast token create`");
      }
    }
    json::value& value = out[member.key()] = member.value();
    if (field == nullptr || value.is_null()) continue;
    if (!field->is_repeated()) {
      HOLDFAST_TRY(Normalise(*field, value));
      continue;
    }
    if (!value.is_array()) value.emplace_array().push_back(member.value());
    for (json::value& item : value.get_array()) HOLDFAST_TRY(Normalise(*field, item));
  }
  return out;
}

Result<hf::TenantDefinition> DefinitionFrom(const json::object& object) {
  const Descriptor& type = *hf::TenantDefinition::descriptor();
  HOLDFAST_ASSIGN(const json::object plain, Normalised(type, object));
  HOLDFAST_ASSIGN(const std::string wire, ObjectToWire(type, plain));
  hf::TenantDefinition definition;
  if (!definition.ParseFromString(wire)) return Invalid("a name in it is not UTF-8");
  return definition;
}

const json::value* MemberNamed(const json::object& object, std::string_view name) {
  for (const json::key_value_pair& member : object) {
    if (IsSameName(member.key(), name)) return &member.value();
  }
  return nullptr;
}
}  // namespace

Result<json::array> DefinitionsIn(const json::object& document) {
  const json::value* tenants = MemberNamed(document, "tenants");
  if (tenants == nullptr && MemberNamed(document, "name") != nullptr)
    return json::array(1, document);
  for (const json::key_value_pair& member : document) {
    // `holdfast tenant list` prints a header. Fields with x- are a place for YAML's anchors.
    if (&member.value() == tenants || member.key() == "header" || member.key().starts_with("x-")) {
      continue;
    }
    return Invalid("unexpected field " + Quoted(member.key()) +
                   "; a document has one list, \"tenants\", or is one tenant with its \"name\"");
  }
  if (tenants == nullptr)
    return Invalid("the document is empty; for no tenants, give an empty list");
  if (!tenants->is_array()) return WrongType("tenants", "a list, each with its name", *tenants);
  return tenants->get_array();
}

Result<hf::TenantDefinition> ReadDefinition(const json::value& value) {
  if (!value.is_object()) return WrongType("a tenant", "an object with a name and a prefix", value);
  Result<hf::TenantDefinition> definition = DefinitionFrom(value.get_object());
  const json::value* name = MemberNamed(value.get_object(), "name");
  if (definition.ok() || name == nullptr || !name->is_string()) return definition;
  return Invalid("tenant " + Quoted(name->get_string()) + ": " + definition.error().message);
}

bool IsWholeDefinition(const json::object& object) {
  return std::ranges::any_of(object, [](const json::key_value_pair& member) {
    const FieldDescriptor* field = FieldNamed(*hf::TenantDefinition::descriptor(), member.key());
    return field != nullptr && (field->is_repeated() || field->name() == "name");
  });
}

Method MethodFor(const hf::TokenCreateRequest& request) {
  return request.read_only() || !request.label().empty() ? Method::kTokenIssue
                                                         : Method::kTokenCreate;
}

Status CheckWritePrefixesTaken(const hf::TenantSettings& settings, const hf::Tenant& answer) {
  if (settings.grant_write().empty() || !answer.all_grants().empty() ||
      !answer.write_prefixes().empty()) {
    return {};
  }
  return errors::kNotCapable.Because(
      "the member runs an older release, which took the other settings but no further prefix");
}
}  // namespace holdfast::gateway
