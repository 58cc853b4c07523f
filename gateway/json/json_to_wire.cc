#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <limits>

#include "core/api/wire.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/common/base64.h"
#include "gateway/json/document.h"
#include "gateway/json/transcode.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr std::string_view kBase64Suffix = "_base64";

const FieldDescriptor* FindField(const Descriptor& type, std::string_view name) {
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->name() == name) return type.field(i);
  }
  for (int i = 0; i < type.field_count(); ++i) {
    if (IsSameName(type.field(i)->name(), name)) return type.field(i);
  }
  return nullptr;
}

Error UnknownField(const Descriptor& type, std::string_view name) {
  std::string known;
  for (int i = 0; i < type.field_count(); ++i)
    known.append(i == 0 ? "" : ", ").append(type.field(i)->name());
  return Invalid("unknown field " + Quoted(name) + "; the fields here are: " + known);
}

Result<std::uint64_t> EnumNumber(const FieldDescriptor& field, const json::value& value) {
  const auto& type = *field.enum_type();
  std::string known;
  for (int i = 0; i < type.value_count(); ++i) {
    if (value.is_string() && IsSameName(type.value(i)->name(), value.get_string())) {
      return static_cast<std::uint64_t>(type.value(i)->number());
    }
    known.append(i == 0 ? "" : ", ").append(type.value(i)->name());
  }
  if (const auto number = AsInteger<std::int32_t>(value))
    return static_cast<std::uint64_t>(*number);
  return WrongType(field.name(), "one of " + known, value);
}

Result<std::uint64_t> Varint(const FieldDescriptor& field, const json::value& value) {
  const FieldDescriptor::Type type = field.type();
  if (type == FieldDescriptor::TYPE_ENUM) return EnumNumber(field, value);
  if (type == FieldDescriptor::TYPE_BOOL) {
    if (!value.is_bool()) return WrongType(field.name(), "true or false", value);
    return std::uint64_t{value.get_bool()};
  }
  std::optional<std::uint64_t> number;
  if (type == FieldDescriptor::TYPE_INT32) number = AsInteger<std::int32_t>(value);
  if (type == FieldDescriptor::TYPE_INT64) number = AsInteger<std::int64_t>(value);
  if (type == FieldDescriptor::TYPE_UINT32) number = AsInteger<std::uint32_t>(value);
  if (type == FieldDescriptor::TYPE_UINT64) number = AsInteger<std::uint64_t>(value);
  if (number) return *number;
  return WrongType(field.name(),
                   std::string("a whole number that fits in ").append(field.type_name()), value);
}

Result<std::uint64_t> HexId(const FieldDescriptor& field, const json::value& value) {
  if (const json::string* text = value.if_string()) {
    if (const auto id = ParseInteger<std::uint64_t>(*text, 16)) return *id;
  }
  return WrongType(field.name(), "an id in hex", value);
}

class Encoder {
 public:
  explicit Encoder(Dialect dialect) : v1_(dialect == Dialect::kV1) {}

  Status Message(const Descriptor& type, const json::object& object, std::string& out) const {
    std::uint64_t given = 0;  // By the index of the field, or of the first field of its oneof.
    HOLDFAST_CHECK(type.field_count() <= std::numeric_limits<std::uint64_t>::digits);
    for (const json::key_value_pair& member : object) {
      std::string_view name = member.key();
      const bool suffixed = v1_ && Lowered(name).ends_with(kBase64Suffix);
      if (suffixed) name.remove_suffix(kBase64Suffix.size());
      const FieldDescriptor* field = FindField(type, name);
      if (v1_ && (field == nullptr || (suffixed && field->type() != FieldDescriptor::TYPE_BYTES))) {
        return UnknownField(type, member.key());
      }
      if (field == nullptr || member.value().is_null()) continue;
      const auto* oneof = field->containing_oneof();
      const std::uint64_t bit = std::uint64_t{1}
                                << (oneof != nullptr ? oneof->field(0) : field)->index();
      if ((std::exchange(given, given | bit) & bit) != 0) {
        return Invalid(Quoted(member.key()) + " repeats or excludes a field before it");
      }
      HOLDFAST_TRY(Field(*field, member.value(), !v1_ || suffixed, out));
    }
    return {};
  }

 private:
  Status Field(const FieldDescriptor& field, const json::value& value, bool base64,
               std::string& out) const {
    if (!field.is_repeated()) return Value(field, value, base64, out);
    if (!value.is_array()) return WrongType(field.name(), "a list", value);
    for (const json::value& item : value.get_array()) HOLDFAST_TRY(Value(field, item, base64, out));
    return {};
  }

  Status Value(const FieldDescriptor& field, const json::value& value, bool base64,
               std::string& out) const {
    const auto number = static_cast<std::uint32_t>(field.number());
    const bool always = field.is_repeated() || field.has_presence();
    if (field.type() == FieldDescriptor::TYPE_MESSAGE) {
      if (!value.is_object()) return WrongType(field.name(), "an object", value);
      std::string inner;
      HOLDFAST_TRY(Message(*field.message_type(), value.get_object(), inner));
      wire::AppendBytes(out, number, inner);
    } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      // Its text stays out of the error, as it may be a password.
      if (!value.is_string()) return WrongType(field.name(), "a string", value);
      std::optional<std::string> decoded;
      if (base64 && field.type() == FieldDescriptor::TYPE_BYTES) {
        decoded = DecodeBase64(value.get_string());
        if (!decoded) return Invalid(Quoted(field.name()) + " must be encoded as base64");
      }
      const std::string_view bytes = decoded ? *decoded : std::string_view(value.get_string());
      if (always || !bytes.empty()) wire::AppendBytes(out, number, bytes);
    } else {
      const bool hex =
          v1_ && field.type() == FieldDescriptor::TYPE_UINT64 && IsIdField(field.name());
      const Result<std::uint64_t> varint = hex ? HexId(field, value) : Varint(field, value);
      HOLDFAST_TRY(varint);
      if (!always && *varint == 0) return {};
      AppendVarint(out, number << 3);
      AppendVarint(out, *varint);
    }
    return {};
  }

  bool v1_;
};
}  // namespace

Result<std::string> JsonToWire(const Descriptor& type, std::string_view json, Dialect dialect) {
  JsonDocument document;
  HOLDFAST_TRY(document.Parse(json));
  std::string wire;
  HOLDFAST_TRY(Encoder(dialect).Message(type, document.root(), wire));
  return wire;
}

Result<std::string> ObjectToWire(const Descriptor& type, const json::object& object) {
  std::string wire;
  HOLDFAST_TRY(Encoder(Dialect::kV1).Message(type, object, wire));
  return wire;
}
}  // namespace holdfast::gateway
