#include "gateway/v1/bodies/json.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/api/etcd/maintenance.pb.h"
#include "core/api/key_range.h"
#include "core/api/node.pb.h"
#include "core/api/wire_scan.h"
#include "core/base/bytes.h"
#include "core/base/text.h"
#include "gateway/common/base64.h"
#include "gateway/json/transcode.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
namespace {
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

ListWriter::ListWriter(std::string& out, bool with_values, std::int64_t revision)
    : out_(out), with_values_(with_values), revision_(revision) {
  out_ += R"({"kvs":[)";
}

void ListWriter::SetLevel(std::string prefix, std::string separator) {
  prefix_ = std::move(prefix);
  separator_ = std::move(separator);
}

bool ListWriter::OnFields(std::uint32_t number, std::string_view fields) {
  if (number != pb::RangeResponse::kKvsFieldNumber) {
    if (!rest_.MergeFromString(std::string(fields))) return false;
    if (revision_ == 0) revision_ = rest_.header().revision();
    return true;
  }
  return wire::ForEachField(fields, [this](std::uint64_t, std::string_view kv, std::uint64_t) {
    if (!ParseFields(kv, last_)) return false;
    if (!folder_.empty() && last_.key().starts_with(folder_)) return true;
    folder_ = FolderOf(last_.key(), prefix_.size(), separator_);
    out_ += std::exchange(listed_, true) ? ",{" : "{";
    if (folder_.empty()) {
      AppendKeyValue(out_, last_, with_values_);
    } else {
      AppendBytesMember(out_, "key", folder_);
      out_ += R"(,"folder":true)";
    }
    out_ += '}';
    return true;
  });
}

void ListWriter::Close(bool cursor) {
  out_ += ']';
  AppendNumber(out_, "revision", revision_);
  if (separator_.empty()) AppendNumber(out_, "count", rest_.count());
  if (!folder_.empty() && !KeyAfter(folder_, prefix_, separator_)) rest_.set_more(false);
  out_ += rest_.more() ? R"(,"more":true)" : R"(,"more":false)";
  if (cursor && rest_.more() && listed_) {
    AppendJsonString(out_ += R"(,"cursor":)", Cursor{Revision(revision_), last_.key()}.ToString());
  }
  out_ += '}';
}

std::optional<std::string> KeyAfter(std::string_view key, std::string_view prefix,
                                    std::string_view separator) {
  if (!key.starts_with(prefix)) return std::nullopt;
  const std::string_view folder = FolderOf(key, prefix.size(), separator);
  std::string next = folder.empty() ? std::string(key) + '\0' : KeyRange::WithPrefix(folder).end;
  if (next.empty() || !next.starts_with(prefix)) return std::nullopt;
  return next;
}

std::string ListJson(const pb::RangeResponse& range, bool with_values, std::string prefix,
                     std::string separator) {
  std::string out;
  ListWriter writer(out, with_values);
  writer.SetLevel(std::move(prefix), std::move(separator));
  HOLDFAST_CHECK(ScanMessage(range.SerializeAsString(), writer));
  writer.Close(/*cursor=*/false);
  return out;
}

TxnWriter::TxnWriter(std::string& out, const pb::TxnRequest& request)
    : out_(out), levels_{{&request}} {}

bool TxnWriter::Enters(std::uint32_t number, std::size_t /*size*/) const {
  if (list_) return false;
  if (levels_.back().op == nullptr) return number == pb::TxnResponse::kResponsesFieldNumber;
  return number == pb::ResponseOp::kResponseRangeFieldNumber ||
         number == pb::ResponseOp::kResponseTxnFieldNumber;
}

void TxnWriter::OpenResults(const Level& level) {
  out_ += level.succeeded ? R"({"succeeded":true)" : R"({"succeeded":false)";
  AppendNumber(out_, "revision", revision_);
  out_ += R"(,"results":[)";
}

bool TxnWriter::Enter(std::uint32_t number) {
  Level& level = levels_.back();
  if (level.op == nullptr) {
    const auto& ops = level.succeeded ? level.request->success() : level.request->failure();
    if (level.results == ops.size()) return false;
    if (level.results == 0) OpenResults(level);
    out_ += level.results == 0 ? "{" : ",{";
    level.op = &ops[level.results++];
  } else if (number == pb::ResponseOp::kResponseRangeFieldNumber) {
    list_.emplace(out_ += R"("get":)", !level.op->request_range().keys_only());
  } else {
    out_ += R"("txn":)";
    levels_.push_back({&level.op->request_txn()});
  }
  return true;
}

void TxnWriter::Leave() {
  Level& level = levels_.back();
  if (list_) {
    list_->Close(/*cursor=*/false);
    list_.reset();
  } else if (std::exchange(level.op, nullptr) != nullptr) {
    out_ += '}';
  } else {
    if (level.results == 0) OpenResults(level);
    out_ += "]}";
    levels_.pop_back();
  }
}

bool TxnWriter::OnFields(std::uint32_t number, std::string_view fields) {
  if (list_) return list_->OnFields(number, fields);
  Level& level = levels_.back();
  if (level.op == nullptr) {
    if (number == pb::TxnResponse::kSucceededFieldNumber) {
      level.succeeded = wire::FindNumber(fields, number) != 0;
      return level.results == 0;  // It decides which operations the results are of.
    }
    if (number == pb::TxnResponse::kHeaderFieldNumber && levels_.size() == 1) {
      revision_ = Raw(wire::HeaderOf(fields).revision);
    }
  } else if (number == pb::ResponseOp::kResponsePutFieldNumber) {
    AppendBytesMember(out_ += R"("put":{)", "key", level.op->request_put().key());
    AppendNumber(out_, "mod_revision", revision_);
    out_ += '}';
  } else if (number == pb::ResponseOp::kResponseDeleteRangeFieldNumber) {
    AppendInteger(out_ += R"("delete":{"deleted":)",
                  wire::FindNumber(wire::FindField(fields, number),
                                   pb::DeleteRangeResponse::kDeletedFieldNumber));
    out_ += '}';
  }
  return true;
}

std::string DeletedJson(std::int64_t deleted, Revision revision) {
  std::string out = R"({"deleted":)" + std::to_string(deleted);
  AppendNumber(out, "revision", Raw(revision));
  return out + "}";
}

void AppendOpenEvent(std::string& out, const mvccpb::Event& event) {
  if (event.type() == mvccpb::Event::PUT) {
    AppendKeyValue(out += R"({"type":"put",)", event.kv());
  } else {
    AppendBytesMember(out += R"({"type":"delete",)", "key", event.kv().key());
    AppendNumber(out, "mod_revision", event.kv().mod_revision());
  }
  if (event.has_prev_kv()) out += R"(,"prev":)" + KeyValueJson(event.prev_kv());
}

std::string EventJson(const mvccpb::Event& event) {
  std::string out;
  AppendOpenEvent(out, event);
  return out += '}';
}

std::string MessageJson(const google::protobuf::Message& message) {
  std::string out;
  HOLDFAST_CHECK(
      WireToJson(*message.GetDescriptor(), message.SerializeAsString(), Dialect::kV1, out));
  return out;
}

std::string AlarmsJson(const pb::AlarmResponse& response) {
  boost::json::array alarms;
  for (const pb::AlarmMember& raised : response.alarms()) {
    alarms.push_back(boost::json::object{{"alarm", pb::AlarmType_Name(raised.alarm())},
                                         {"member_id", fmt::format("{:x}", raised.memberid())}});
  }
  return "{\"alarms\":" + boost::json::serialize(alarms) + '}';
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
  TxnWriter writer(out, request);
  if (ScanMessage(response.SerializeAsString(), writer)) writer.Leave();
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
