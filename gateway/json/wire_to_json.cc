#include <absl/container/inlined_vector.h>
#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/api/etcd/key_value.pb.h"
#include "core/base/bytes.h"
#include "core/base/text.h"
#include "gateway/common/base64.h"
#include "gateway/json/event_cache.h"
#include "gateway/json/transcode.h"

namespace holdfast::gateway {
namespace {
using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr int kMaxMessageDepth = 128;
enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

// One value of one field, as it stood in the message.
struct Item {
  const FieldDescriptor* field;
  std::uint64_t number;
  std::string_view bytes;
};
using Items = absl::InlinedVector<Item, 8>;

const FieldDescriptor* FindField(const Descriptor& type, std::uint64_t number) {
  // Most fields are numbered in order from 1.
  if (number - 1 < static_cast<std::uint64_t>(type.field_count())) {
    const FieldDescriptor* guess = type.field(static_cast<int>(number - 1));
    if (static_cast<std::uint64_t>(guess->number()) == number) return guess;
  }
  return std::in_range<int>(number) ? type.FindFieldByNumber(static_cast<int>(number)) : nullptr;
}

WireType WireTypeOf(const FieldDescriptor& field) {
  const auto type = field.cpp_type();
  if (type == FieldDescriptor::CPPTYPE_MESSAGE || type == FieldDescriptor::CPPTYPE_STRING)
    return kSized;
  return type == FieldDescriptor::CPPTYPE_DOUBLE ? kFixed64 : kVarint;
}

Item ReadItem(ByteReader& reader, const FieldDescriptor* field, std::uint64_t wire_type) {
  Item item{field, 0, {}};
  switch (wire_type) {
    case kVarint:
      item.number = reader.Varint();
      break;
    case kFixed64:
      item.number = reader.Fixed<std::uint64_t>();
      break;
    case kSized:
      item.bytes = reader.Sized();
      break;
    case kFixed32:
      item.number = reader.Fixed<std::uint32_t>();
      break;
    default:
      reader.Fail();
  }
  return item;
}

// Of the fields of a oneof, only the last on the wire counts.
void DropOthersOfOneof(Items& items, const FieldDescriptor& field) {
  const auto is_other = [&](const Item& other) {
    return other.field != &field && other.field->containing_oneof() == field.containing_oneof();
  };
  items.erase(std::remove_if(items.begin(), items.end(), is_other), items.end());
}

// Sorts the items in the order of the type's fields, as the wire may hold them in any order.
bool ReadItems(const Descriptor& type, std::string_view wire, Items& items) {
  ByteReader reader(wire);
  while (!reader.empty()) {
    const std::uint64_t tag = reader.Varint();
    const Item item = ReadItem(reader, FindField(type, tag >> 3), tag & 7);
    if (item.field == nullptr) continue;
    const WireType expected = WireTypeOf(*item.field);
    if ((tag & 7) == expected) {
      if (item.field->containing_oneof() != nullptr) DropOthersOfOneof(items, *item.field);
      items.push_back(item);
    } else if ((tag & 7) == kSized && item.field->is_repeated()) {
      ByteReader packed(item.bytes);
      while (!packed.empty()) items.push_back(ReadItem(packed, item.field, expected));
      if (!packed.ok()) return false;
    }
  }
  const auto earlier = [](const Item& a, const Item& b) { return a.field < b.field; };
  if (!std::is_sorted(items.begin(), items.end(), earlier)) {
    std::stable_sort(items.begin(), items.end(), earlier);
  }
  return reader.ok();
}

class Writer {
 public:
  Writer(Dialect dialect, std::string& out) : v1_(dialect == Dialect::kV1), out_(out) {}

  bool Message(const Descriptor& type, std::string_view wire, int depth) {
    Items items;
    if (depth > kMaxMessageDepth || !ReadItems(type, wire, items)) return false;
    out_ += '{';
    const Item* next = items.data();
    const Item* const end = next + items.size();
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor& field = *type.field(i);
      const Item* const first = next;
      while (next != end && next->field == &field) ++next;
      if ((next != first || v1_) && !Field(field, {first, next}, depth)) return false;
    }
    Close('}');
    return true;
  }

 private:
  bool Field(const FieldDescriptor& field, std::span<const Item> items, int depth) {
    if (field.is_repeated()) {
      const bool base64 = Name(field, items);
      out_ += '[';
      for (const Item& item : items) {
        if (!Value(item, base64, depth)) return false;
      }
      Close(']');
      out_ += ',';
      return true;
    }
    Item item = items.empty() ? Item{&field, 0, {}} : items.back();
    const bool zero = item.number == 0 && item.bytes.empty();
    if (zero && (field.has_presence() ? items.empty() : !v1_)) return true;
    // Protobuf merges the occurrences of a message field, which joining their bytes achieves.
    std::string merged;
    if (items.size() > 1 && field.type() == FieldDescriptor::TYPE_MESSAGE) {
      for (const Item& part : items) merged += part.bytes;
      item.bytes = merged;
    }
    return Value(item, Name(field, {&item, 1}), depth);
  }

  // Writes the field's name. Returns whether its values must be in base64.
  bool Name(const FieldDescriptor& field, std::span<const Item> items) {
    const auto is_text = [](const Item& item) { return IsUtf8(item.bytes); };
    const bool base64 = field.type() == FieldDescriptor::TYPE_BYTES &&
                        !(v1_ && std::all_of(items.begin(), items.end(), is_text));
    out_ += '"';
    out_ += field.name();
    out_ += base64 && v1_ ? std::string_view("_base64\":") : std::string_view("\":");
    return base64;
  }

  // Writes the value, and a comma after it.
  bool Value(const Item& item, bool base64, int depth) {
    const FieldDescriptor& field = *item.field;
    if (field.type() == FieldDescriptor::TYPE_MESSAGE) {
      if (!Message(*field.message_type(), item.bytes, depth + 1)) return false;
    } else if (base64) {
      out_ += '"';
      AppendBase64(out_, item.bytes);
      out_ += '"';
    } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      AppendJsonString(out_, item.bytes);
    } else {
      Number(field, item.number);
    }
    out_ += ',';
    return true;
  }

  void Number(const FieldDescriptor& field, std::uint64_t number) {
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_BOOL:
        out_ += number != 0 ? "true" : "false";
        return;
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return Double(std::bit_cast<double>(number));
      case FieldDescriptor::CPPTYPE_INT64:
        if (v1_) return AppendInteger(out_, static_cast<std::int64_t>(number));
        return Quote(static_cast<std::int64_t>(number), 10);
      case FieldDescriptor::CPPTYPE_UINT64:
        if (!v1_) return Quote(number, 10);
        return IsIdField(field.name()) ? Quote(number, 16) : AppendInteger(out_, number);
      case FieldDescriptor::CPPTYPE_UINT32:
        return AppendInteger(out_, static_cast<std::uint32_t>(number));
      case FieldDescriptor::CPPTYPE_ENUM:
        if (const auto* value = field.enum_type()->FindValueByNumber(static_cast<int>(number))) {
          return AppendJsonString(out_, value->name());
        }
        [[fallthrough]];
      default:
        return AppendInteger(out_, static_cast<std::int32_t>(number));
    }
  }

  template <typename Integer>
  void Quote(Integer number, int base) {
    out_ += '"';
    AppendInteger(out_, number, base);
    out_ += '"';
  }

  void Double(double number) {
    char digits[32];
    if (!std::isfinite(number)) {
      out_ += "null";
      return;
    }
    out_.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
  }

  void Close(char bracket) {
    if (out_.back() == ',') out_.pop_back();
    out_ += bracket;
  }

  bool v1_;
  std::string& out_;
};

// Returns what stands between the brackets of {"name":[...]}, or after the colon of {"name":...}.
std::string_view ValuesOf(std::string_view object, const FieldDescriptor& field) {
  const std::size_t brackets = field.is_repeated() ? 1 : 0;
  object.remove_prefix(object.find(':') + 1 + brackets);
  object.remove_suffix(1 + brackets);
  return object;
}
}  // namespace

bool WireToJson(const Descriptor& type, std::string_view wire, Dialect dialect, std::string& out) {
  return Writer(dialect, out).Message(type, wire, 0);
}

IncrementalJsonWriter::IncrementalJsonWriter(const Descriptor& type, std::string& out,
                                             std::function<void(const SharedBytes&)> share)
    : out_(out), share_(std::move(share)), open_{{&type, {}}} {
  out_ += '{';
}

bool IncrementalJsonWriter::Shares(const FieldDescriptor& field) const {
  return share_ && field.message_type() == mvccpb::Event::descriptor();
}

bool IncrementalJsonWriter::Enters(std::uint32_t number, std::size_t size) const {
  if (size <= FieldScanner::kRunBytes) return false;
  const FieldDescriptor* field = FindField(*open_.back().type, number);
  return field != nullptr && field->message_type() != nullptr && !Shares(*field);
}

bool IncrementalJsonWriter::Enter(std::uint32_t number) {
  const FieldDescriptor& field = *FindField(*open_.back().type, number);
  if (open_.size() == kMaxMessageDepth || !BeginValue(field)) return false;
  out_ += '{';
  open_.push_back({field.message_type(), {}});
  return true;
}

void IncrementalJsonWriter::Leave() {
  const Object& object = open_.back();
  out_ += !object.members.empty() && object.members.back()->is_repeated() ? "]}" : "}";
  open_.pop_back();
}

bool IncrementalJsonWriter::OnFields(std::uint32_t number, std::string_view fields) {
  const Descriptor& type = *open_.back().type;
  const FieldDescriptor* field = FindField(type, number);
  if (field == nullptr) return true;
  std::string json;
  std::shared_ptr<const EncodedEvents> shared;
  if (Shares(*field)) {
    shared = EncodeOnce(EventFormat::kV3, fields, [&]() -> std::shared_ptr<EncodedEvents> {
      if (!WireToJson(type, fields, Dialect::kEtcd, json)) return nullptr;
      return std::make_shared<EncodedEvents>(EncodedEvents{SharedBytes(std::move(json)), {}});
    });
    if (!shared) return false;
  } else if (!WireToJson(type, fields, Dialect::kEtcd, json)) {
    return false;
  }
  const std::string_view object = shared ? shared->text.view() : json;
  if (object == "{}") return true;
  if (!BeginValue(*field)) return false;
  const std::string_view values = ValuesOf(object, *field);
  if (shared) {
    share_(shared->text.Slice(values));
  } else {
    out_ += values;
  }
  return true;
}

bool IncrementalJsonWriter::BeginValue(const FieldDescriptor& field) {
  Object& object = open_.back();
  const FieldDescriptor* last = object.members.empty() ? nullptr : object.members.back();
  if (last == &field && field.is_repeated()) {
    out_ += ',';
    return true;
  }
  if (std::ranges::find(object.members, &field) != object.members.end()) return false;
  if (last != nullptr) out_ += last->is_repeated() ? "]," : ",";
  object.members.push_back(&field);
  out_.append("\"").append(field.name()).append(field.is_repeated() ? "\":[" : "\":");
  return true;
}

bool IsIdField(std::string_view name) {
  return name == "id" || name == "leader" || name.ends_with("_id");
}

void AppendBytesMember(std::string& out, std::string_view name, std::string_view bytes) {
  out += '"';
  out += name;
  if (IsUtf8(bytes)) {
    out += "\":";
    return AppendJsonString(out, bytes);
  }
  out += "_base64\":\"";
  AppendBase64(out, bytes);
  out += '"';
}
}  // namespace holdfast::gateway
