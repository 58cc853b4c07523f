#include "gateway/v1/json.h"

#include <absl/strings/escaping.h>

#include "core/api/node.pb.h"
#include "core/base/bytes.h"
#include "core/base/text.h"
#include "gateway/common/base64.h"
#include "gateway/json/transcode.h"

namespace holdfast::gateway {
namespace {
namespace pb = etcdserverpb;

constexpr std::uint64_t kCursorVersion = 1;

void AppendNumber(std::string& out, std::string_view name, std::int64_t number) {
  out.append(",\"").append(name).append("\":");
  AppendInteger(out, number);
}

// Appends the members of a key's object, without the braces.
void AppendKeyValue(std::string& out, const mvccpb::KeyValue& kv, bool with_value = true) {
  AppendBytesMember(out, "key", kv.key());
  if (with_value) AppendBytesMember(out += ',', "value", kv.value());
  AppendNumber(out, "mod_revision", kv.mod_revision());
  AppendNumber(out, "create_revision", kv.create_revision());
  AppendNumber(out, "version", kv.version());
  if (kv.lease() != 0) out += R"(,"lease":")" + LeaseText(LeaseId{kv.lease()}) + '"';
}

void AppendResults(std::string& out, const pb::TxnRequest& request, const pb::TxnResponse& response,
                   std::int64_t revision) {
  out += response.succeeded() ? R"({"succeeded":true)" : R"({"succeeded":false)";
  AppendNumber(out, "revision", revision);
  out += R"(,"results":[)";
  const auto& ops = response.succeeded() ? request.success() : request.failure();
  for (int i = 0; i < std::min(ops.size(), response.responses_size()); ++i) {
    const pb::ResponseOp& result = response.responses(i);
    if (i > 0) out += ',';
    if (ops[i].has_request_put()) {
      AppendBytesMember(out += R"({"put":{)", "key", ops[i].request_put().key());
      AppendNumber(out, "mod_revision", revision);
      out += '}';
    } else if (ops[i].has_request_range()) {
      out += R"({"get":)" + ListJson(result.response_range(), !ops[i].request_range().keys_only());
    } else if (ops[i].has_request_delete_range()) {
      AppendInteger(out += R"({"delete":{"deleted":)", result.response_delete_range().deleted());
      out += '}';
    } else {
      AppendResults(out += R"({"txn":)", ops[i].request_txn(), result.response_txn(), revision);
    }
    out += '}';
  }
  out += "]}";
}
}  // namespace

std::string LeaseText(LeaseId lease) {
  std::string text;
  AppendInteger(text, Raw(lease), 16);
  return text;
}

std::optional<LeaseId> ParseLease(std::string_view text) {
  // Some tools show a negative id as its 64 bits.
  const auto bits = ParseInteger<std::uint64_t>(text, 16);
  const LeaseId lease{bits ? static_cast<std::int64_t>(*bits)
                           : ParseInteger<std::int64_t>(text, 16).value_or(0)};
  return lease == kNoLease ? std::nullopt : std::optional(lease);
}

std::string KeyValueJson(const mvccpb::KeyValue& kv) {
  std::string out = "{";
  AppendKeyValue(out, kv);
  return out += '}';
}

std::string ListJson(const pb::RangeResponse& range, bool with_values, std::string_view cursor) {
  std::string out = R"({"kvs":[)";
  for (const mvccpb::KeyValue& kv : range.kvs()) {
    AppendKeyValue(out += out.back() == '[' ? "{" : ",{", kv, with_values);
    out += '}';
  }
  out += ']';
  AppendNumber(out, "revision", range.header().revision());
  AppendNumber(out, "count", range.count());
  out += range.more() ? R"(,"more":true)" : R"(,"more":false)";
  if (!cursor.empty()) AppendJsonString(out += R"(,"cursor":)", cursor);
  out += '}';
  return out;
}

std::string DeletedJson(std::int64_t deleted, Revision revision) {
  std::string out = R"({"deleted":)" + std::to_string(deleted);
  AppendNumber(out, "revision", Raw(revision));
  return out + "}";
}

std::string EventJson(const mvccpb::Event& event, bool more) {
  std::string out;
  if (event.type() == mvccpb::Event::PUT) {
    AppendKeyValue(out = R"({"type":"put",)", event.kv());
  } else {
    AppendBytesMember(out = R"({"type":"delete",)", "key", event.kv().key());
    AppendNumber(out, "mod_revision", event.kv().mod_revision());
  }
  if (event.has_prev_kv()) out += R"(,"prev":)" + KeyValueJson(event.prev_kv());
  out += more ? R"(,"more":true})" : "}";
  return out;
}

std::string MessageJson(const google::protobuf::Message& message) {
  std::string out;
  HOLDFAST_CHECK(
      WireToJson(*message.GetDescriptor(), message.SerializeAsString(), Dialect::kV1, out));
  return out;
}

std::string StatusJson(const holdfastpb::DescribeResponse& status) {
  holdfastpb::DescribeResponse rest = status;
  rest.clear_header();
  std::string out = MessageJson(status.header());
  out.back() = ',';
  return out + MessageJson(rest).substr(1);
}

std::string TxnJson(const pb::TxnRequest& request, const pb::TxnResponse& response) {
  std::string out;
  AppendResults(out, request, response, response.header().revision());
  return out;
}

std::optional<Cursor> Cursor::Parse(std::string_view text) {
  const std::string bytes = DecodeBase64(text).value_or("");
  ByteReader reader(bytes);
  const std::uint64_t version = reader.Varint();
  const Revision revision(static_cast<std::int64_t>(reader.Varint()));
  const std::string_view after = reader.Sized();
  if (!reader.ok() || !reader.empty() || version != kCursorVersion || revision <= Revision()) {
    return std::nullopt;
  }
  return Cursor{revision, std::string(after)};
}

std::string Cursor::ToString() const {
  std::string bytes;
  AppendVarint(bytes, kCursorVersion);
  AppendVarint(bytes, static_cast<std::uint64_t>(Raw(revision)));
  AppendSized(bytes, after);
  return absl::WebSafeBase64Escape(bytes);
}
}  // namespace holdfast::gateway
