#include "gateway/json/slicer.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <utility>

#include "core/base/bytes.h"
#include "gateway/json/transcode.h"

namespace holdfast::gateway {
namespace {
using google::protobuf::FieldDescriptor;

constexpr std::size_t kMaxSliceDepth = 128;

struct Value {
  std::uint64_t tag = 0;
  std::string_view bytes;  // Of a string or a message.
};

Value ReadValue(ByteReader& reader) {
  Value value{reader.Varint(), {}};
  switch (value.tag & 7) {
    case 0:
      reader.Varint();
      break;
    case 1:
      reader.Take(8);
      break;
    case 2:
      value.bytes = reader.Sized();
      break;
    case 5:
      reader.Take(4);
      break;
    default:
      reader.Fail();
  }
  return value;
}

// What stands between the brackets of {"name":[...]}, or after the colon of {"name":...}.
std::string_view ValuesOf(std::string_view object, const FieldDescriptor& field) {
  const std::size_t brackets = field.is_repeated() ? 1 : 0;
  object.remove_prefix(object.find(':') + 1 + brackets);
  object.remove_suffix(1 + brackets);
  return object;
}
}  // namespace

JsonSlicer::JsonSlicer(const google::protobuf::Descriptor& type, std::string wire,
                       std::size_t slice_bytes)
    : wire_(std::move(wire)), slice_bytes_(slice_bytes), open_{{&type, wire_, {}}} {}

bool JsonSlicer::Next(std::string& out) {
  const std::size_t start = out.size();
  if (!std::exchange(begun_, true)) out += '{';
  while (!done() && out.size() - start < slice_bytes_) {
    if (!Step(out)) return false;
  }
  return true;
}

bool JsonSlicer::Pour(std::string_view part, std::string& out) {
  if (done()) return false;
  if (!std::exchange(begun_, true)) out += '{';
  open_.front().rest = part;
  while (open_.size() > 1 || !open_.front().rest.empty()) {
    if (Step(out)) continue;
    open_.clear();  // It points into the part.
    return false;
  }
  return true;
}

bool JsonSlicer::Step(std::string& out) {
  Object& object = open_.back();
  if (object.rest.empty()) {
    out += !object.members.empty() && object.members.back()->is_repeated() ? "]}" : "}";
    open_.pop_back();
    return true;
  }
  const std::string_view from = object.rest;
  ByteReader reader(from);
  const Value first = ReadValue(reader);
  if (!reader.ok()) return false;
  object.rest = reader.rest();
  const auto* field = object.type->FindFieldByNumber(static_cast<int>(first.tag >> 3));
  if (field == nullptr) return true;
  if (field->message_type() != nullptr && first.bytes.size() > slice_bytes_) {
    if (open_.size() == kMaxSliceDepth || !Lead(object, *field, out)) return false;
    out += '{';
    open_.push_back({field->message_type(), first.bytes, {}});
    return true;
  }
  // A run of one field's values is a message in its own right.
  while (ReadValue(reader).tag == first.tag && reader.ok() &&
         from.size() - reader.rest().size() <= slice_bytes_) {
    object.rest = reader.rest();
  }
  std::string json;
  const std::string_view run = from.substr(0, from.size() - object.rest.size());
  if (!WireToJson(*object.type, run, Dialect::kEtcd, json)) return false;
  if (json == "{}") return true;
  if (!Lead(object, *field, out)) return false;
  out += ValuesOf(json, *field);
  return true;
}

bool JsonSlicer::Lead(Object& object, const FieldDescriptor& field, std::string& out) {
  const FieldDescriptor* last = object.members.empty() ? nullptr : object.members.back();
  if (last == &field && field.is_repeated()) {
    out += ',';
    return true;
  }
  if (std::ranges::find(object.members, &field) != object.members.end()) return false;
  if (last != nullptr) out += last->is_repeated() ? "]," : ",";
  object.members.push_back(&field);
  out.append("\"").append(field.name()).append(field.is_repeated() ? "\":[" : "\":");
  return true;
}
}  // namespace holdfast::gateway
