#include "gateway/json/transcode.h"

#include <gtest/gtest.h>

#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/wire.h"
#include "core/base/random.h"

namespace holdfast::gateway {
namespace {
namespace pb = etcdserverpb;
using namespace std::string_literals;

template <typename Message>
std::string AsJson(const std::string& wire, Dialect dialect = Dialect::kEtcd) {
  std::string json;
  return WireToJson(*Message::descriptor(), wire, dialect, json) ? json : "malformed";
}

// What the JSON was read as, or why it was refused.
template <typename Message>
std::string Reread(std::string_view json, Dialect dialect = Dialect::kEtcd) {
  const Result<std::string> wire = JsonToWire(*Message::descriptor(), json, dialect);
  if (!wire.ok()) return wire.error().message;
  Message message;
  EXPECT_TRUE(message.ParseFromString(*wire));
  return AsJson<Message>(message.SerializeAsString(), dialect);
}

TEST(TranscodeTest, EverySpellingOfARequestReadsTheSame) {
  for (const std::string_view json : {
           R"({"key":"YQ==","limit":"10","sort_order":"DESCEND","keys_only":true})",
           R"({"keysOnly":true,"sortOrder":2,"limit":10,"key":"YQ","revision":null,"retry":[1]})",
           R"({"KEY":"YQ==","Limit":1e1,"Sort-Order":"descend","KEYS_ONLY":true,"revision":0})",
           "\xef\xbb\xbf\r\n{\r\n\t\"key\" : "
           "\"YQ==\\n\",\"limit\":10.0,\"sort_order\":2,\"keys_only\":true}\r\n",
       }) {
    EXPECT_EQ(Reread<pb::RangeRequest>(json),
              R"({"key":"YQ==","limit":"10","sort_order":"DESCEND","keys_only":true})");
  }
}

// The JSON of a message that arrives in parts, or "malformed". `longest` is of what one step wrote.
template <typename Message>
std::string Sliced(std::string_view wire, std::size_t part_bytes, std::size_t& longest) {
  std::string json;
  IncrementalJsonWriter writer(*Message::descriptor(), json);
  FieldScanner scanner;
  scanner.AddMessage(wire.size());
  for (;;) {
    const std::size_t before = json.size();
    const FieldScanner::Step step = scanner.Next(writer);
    longest = std::max(longest, json.size() - before);
    if (step == FieldScanner::Step::kMalformed) return "malformed";
    if (step == FieldScanner::Step::kMessageEnd) break;
    if (step != FieldScanner::Step::kNeedsInput) continue;
    if (wire.empty()) return "stuck";
    scanner.AddPart(SharedBytes(std::string(wire.substr(0, part_bytes))));
    wire.remove_prefix(std::min(part_bytes, wire.size()));
  }
  writer.Leave();
  return json;
}

TEST(IncrementalJsonWriterTest, PartsThatAreCutAnywhereGiveShortSlicesThatAddUpToTheWhole) {
  pb::TxnResponse txn;
  txn.mutable_header()->set_revision(7);
  txn.set_succeeded(true);
  txn.add_responses()->mutable_response_put();
  pb::RangeResponse& range =
      *txn.add_responses()->mutable_response_txn()->add_responses()->mutable_response_range();
  for (int i = 0; i < 2000; ++i) range.add_kvs()->set_key(std::string(i % 200, 'k'));
  range.set_count(2000);
  txn.add_responses();
  const std::string wire = txn.SerializeAsString();
  for (const std::size_t part_bytes : {1, 2, 7, 100, 10'000, 1'000'000}) {
    std::size_t longest = 0;
    EXPECT_EQ(Sliced<pb::TxnResponse>(wire, part_bytes, longest), AsJson<pb::TxnResponse>(wire));
    EXPECT_LT(longest, 2 * FieldScanner::kRunBytes);
    EXPECT_EQ(Sliced<pb::TxnResponse>(wire.substr(0, 500), part_bytes, longest), "malformed");
  }
  std::size_t longest = 0;
  // JSON would repeat its names.
  EXPECT_EQ(Sliced<pb::TxnResponse>(wire + wire, 30, longest), "malformed");
}

TEST(IncrementalJsonWriterTest, WatchersOfTheSameEventsShareTheirJson) {
  const auto json_of = [](std::int64_t watch, const std::string& value) {
    pb::WatchResponse response;
    response.set_watch_id(watch);
    response.add_events()->mutable_kv()->set_value(value);
    std::string json;
    SharedBytes events;
    IncrementalJsonWriter writer(*pb::WatchResponse::descriptor(), json,
                                 [&](const SharedBytes& shared) { events = shared; });
    EXPECT_TRUE(ScanMessage(response.SerializeAsString(), writer));
    return events;
  };
  const SharedBytes first = json_of(1, "a");
  EXPECT_EQ(first.view(), R"({"kv":{"value":"YQ=="}})");
  EXPECT_EQ(json_of(2, "b").view(), R"({"kv":{"value":"Yg=="}})");
  EXPECT_EQ(json_of(3, "a").view().begin(), first.view().begin());
}

TEST(TranscodeTest, WhatCouldBeMisreadIsRefusedWithItsCause) {
  for (const auto& [json, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {R"({"key":"a b c d"})", "base64"},
           {R"({"limit":1.5})", "whole number"},
           {R"({"limit":9007199254740993.0})", "whole number"},
           {R"({"limit":9223372036854775808})", "whole number"},
           {R"({"sort_order":"SIDEWAYS"})", "NONE, ASCEND, DESCEND"},
           {R"({"range_end":"YQ==","rangeEnd":"Yg=="})", "repeats"},
           {"{\n \"key\": 'a'}", "line 2, column 9"},
           {"{}{}", "line 1, column 3: extra data"},
           {R"({"limit":1, })", "line 1, column 13: syntax error"},
           {"{ // note\n}", "line 1, column 3: syntax error"},
           {R"({"limit":NaN})", "line 1, column 10: syntax error"},
           {R"({"limit":1)", "incomplete JSON"},
           {"\xff\xfe{\0}\0"s, "line 1, column 1: syntax error"},
           {R"({"x":)" + std::string(5000, '['), "too deep"},
       }) {
    EXPECT_NE(Reread<pb::RangeRequest>(json).find(cause), std::string::npos)
        << Reread<pb::RangeRequest>(json);
  }
}

TEST(TranscodeTest, AZeroIsKeptWhereItsPresenceMatters) {
  EXPECT_EQ(Reread<pb::Compare>(R"({"target":"VERSION","version":0})"), R"({"version":"0"})");
  EXPECT_EQ(Reread<pb::WatchRequest>(R"({"progress_request":{}})"), R"({"progress_request":{}})");
  EXPECT_EQ(Reread<pb::WatchCreateRequest>(R"({"filters":["NOPUT",1],"watch_id":-1})"),
            R"({"filters":["NOPUT","NODELETE"],"watch_id":"-1"})");
}

TEST(TranscodeTest, FieldsMayComeInAnyOrderAndInParts) {
  std::string bytes;
  wire::AppendBytes(bytes, 2, "\x0a\x01k");
  wire::AppendBytes(bytes, 1, "\x18\x07");
  wire::AppendNumber(bytes, 99, 1);
  wire::AppendBytes(bytes, 2, "\x0a\x01l");
  wire::AppendBytes(bytes, 1, "\x08\xff\x01");
  EXPECT_EQ(
      AsJson<pb::RangeResponse>(bytes),
      R"({"header":{"cluster_id":"255","revision":"7"},"kvs":[{"key":"aw=="},{"key":"bA=="}]})");
  EXPECT_EQ(AsJson<pb::RangeResponse>(bytes.substr(0, bytes.size() - 1)), "malformed");
}

TEST(TranscodeTest, TheV1DialectHasTextNumbersAndHexIds) {
  EXPECT_EQ(AsJson<pb::ResponseHeader>("\x08\xff\x01\x18\x07", Dialect::kV1),
            R"({"cluster_id":"ff","member_id":"0","revision":7,"raft_term":0})");
  EXPECT_EQ(Reread<pb::ResponseHeader>(R"({"cluster_id":"ff","member_id":"35"})", Dialect::kV1),
            R"({"cluster_id":"ff","member_id":"35","revision":0,"raft_term":0})");
  EXPECT_EQ(
      Reread<pb::DeleteRangeRequest>(R"({"key":"a","range_end_base64":"/w=="})", Dialect::kV1),
      R"({"key":"a","range_end_base64":"/w==","prev_kv":false})");
  EXPECT_TRUE(
      Reread<pb::DeleteRangeRequest>(R"({"kee":"a"})", Dialect::kV1).starts_with("unknown field"));
}

TEST(TranscodeTest, WhateverProtobufReadsFromDamagedBytesWeReadTheSame) {
  const std::string good =
      JsonToWire(*pb::TxnResponse::descriptor(), R"({"header":{"revision":5},"responses":[
      {"response_range":{"kvs":[{"key":"YQ==","lease":-1},{"value":"Yg=="}],"count":2}}]})",
                 Dialect::kEtcd)
          .value();
  Random random(1);
  int compared = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = good;
    bytes[random.Below(bytes.size())] = static_cast<char>(random.Next());
    const std::string ours = AsJson<pb::TxnResponse>(bytes);
    pb::TxnResponse theirs;
    if (ours == "malformed" || !theirs.ParseFromString(bytes)) continue;
    EXPECT_EQ(ours, AsJson<pb::TxnResponse>(theirs.SerializeAsString()));
    ++compared;
  }
  EXPECT_GT(compared, 500);
}
}  // namespace
}  // namespace holdfast::gateway
