#include "tests/sim/proxy/client.h"

#include <fmt/core.h>
#include <google/protobuf/text_format.h>

#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/local_call.h"
#include "core/api/node.pb.h"
#include "core/api/wire_scan.h"
#include "core/feed/protocol.h"

namespace holdfast::sim {
namespace {
namespace pb = etcdserverpb;
constexpr Duration kTimeout = 20s;

template <typename Request>
Request Naming(std::string_view key) {
  Request request;
  if (!key.ends_with('*')) {
    request.set_key(std::string(key));
    return request;
  }
  const KeyRange range = KeyRange::WithPrefix(key.substr(0, key.size() - 1));
  request.set_key(range.WireKey());
  request.set_range_end(range.WireEnd());
  return request;
}

std::string PutRequest(const std::string& key, const std::string& value) {
  pb::PutRequest request;
  request.set_key(key);
  request.set_value(value);
  return request.SerializeAsString();
}

std::vector<std::string> LinesOf(std::string_view message) {
  pb::WatchResponse reply;
  HOLDFAST_CHECK(reply.ParseFromString(std::string(message)));
  if (reply.compact_revision() != 0) return {fmt::format("compacted {}", reply.compact_revision())};
  if (reply.canceled()) return {"cancelled: " + reply.cancel_reason()};
  if (reply.created()) return {"created"};
  if (reply.events().empty()) return {fmt::format("progress {}", reply.header().revision())};
  std::vector<std::string> lines;
  for (const mvccpb::Event& event : reply.events()) {
    lines.push_back(fmt::format("{}={}@{}{}", event.kv().key(), event.kv().value(),
                                event.kv().mod_revision(),
                                event.has_prev_kv() ? " was " + event.prev_kv().value() : ""));
  }
  return lines;
}
}  // namespace

void WatchLog::AskProgress() const { call->Deliver(Encode(Method::kWatch, "progress_request {}")); }

void Client::Serve(CallPtr call) {
  const auto inner = std::make_shared<LocalCall>(
      InfoFor(call->info().method, credentials_), call->request(),
      LocalCall::Handlers{[call](std::string_view message) { call->Send(message); },
                          [call](const Status& status) { call->Finish(status); }});
  call->Listen(std::make_shared<ForwardingListener>(inner));
  server_.Serve(inner);
}

void Client::Get(const std::string& key, Read read,
                 std::function<void(const Result<Found>&)> done) {
  auto request = Naming<pb::RangeRequest>(key);
  request.set_serializable(read == Read::kSerializable);
  const auto slot = std::make_shared<std::shared_ptr<UnaryCall>>();
  const auto ended = [slot, done = std::move(done)] {
    const auto query = std::move(*slot);
    if (!query->status().ok()) return done(query->status().error());
    pb::RangeResponse answer;
    HOLDFAST_CHECK(answer.ParseFromString(query->answer()));
    Found found{"", answer.header().revision(), 0, query->staleness()};
    for (const mvccpb::KeyValue& kv : answer.kvs()) {
      found.pairs += (found.pairs.empty() ? "" : " ") + kv.key() + "=" + kv.value();
      found.version = kv.version();
    }
    done(found);
  };
  CallInfo info = InfoFor(Method::kRange, credentials_);
  info.freshness = freshness;
  *slot = std::make_shared<UnaryCall>(
      std::move(info), request.SerializeAsString(),
      [&scheduler = cluster_.scheduler, ended] { scheduler.After({}, ended); });
  server_.Serve(*slot);
}

void Client::Put(const std::string& key, const std::string& value, Cluster::Answer done) {
  cluster_.Ask(*this, Method::kPut, PutRequest(key, value), kTimeout, std::move(done));
}

std::shared_ptr<WatchLog> Client::Watch(const std::string& key, std::int64_t from, bool previous,
                                        bool require_leader) {
  auto log = std::make_shared<WatchLog>();
  const std::weak_ptr weak = log;
  const auto note = [weak](const std::string& line) {
    const auto open = weak.lock();
    if (!open) return;
    open->lines.push_back(line);
    if (open->on_line) open->on_line(line);
  };
  CallInfo info = InfoFor(Method::kWatch, credentials_);
  info.require_leader = require_leader;
  log->call = std::make_shared<LocalCall>(
      std::move(info), "",
      LocalCall::Handlers{
          [note](std::string_view message) { std::ranges::for_each(LinesOf(message), note); },
          [note](const Status& end) { note("ended: " + (end.ok() ? "" : end.error().message)); },
          [weak] { return weak.expired() || weak.lock()->reading; }});
  server_.Serve(log->call);
  pb::WatchRequest request;
  *request.mutable_create_request() = Naming<pb::WatchCreateRequest>(key);
  request.mutable_create_request()->set_start_revision(from);
  request.mutable_create_request()->set_prev_kv(previous);
  log->call->Deliver(request.SerializeAsString());
  return log;
}

Result<Found> Client::Get(const std::string& key, Read read) {
  const auto result = std::make_shared<std::optional<Result<Found>>>();
  Get(key, read, [result](const Result<Found>& found) { *result = found; });
  cluster_.scheduler.RunUntil([&] { return result->has_value(); }, kTimeout);
  return result->value_or(Error(Code::kDeadlineExceeded, "no answer"));
}

Result<std::int64_t> Client::Put(const std::string& key, const std::string& value) {
  const Result<std::string> answer = cluster_.Await(*this, Method::kPut, PutRequest(key, value));
  HOLDFAST_TRY(answer);
  return Raw(wire::HeaderOf(*answer).revision);
}

Status Client::Compact(std::int64_t revision) {
  HOLDFAST_TRY(Call(Method::kCompact, fmt::format("revision: {}", revision)));
  return {};
}

Result<std::string> Client::Call(Method method, const std::string& text) {
  return cluster_.Await(*this, method, Encode(method, text));
}

double Client::Metric(const std::string& name) {
  holdfastpb::MetricsResponse metrics;
  HOLDFAST_CHECK(metrics.ParseFromString(*Call(Method::kMetrics, "")));
  const auto sample =
      std::ranges::find(metrics.samples(), "holdfast_proxy_" + name, &holdfastpb::Sample::name);
  HOLDFAST_CHECK(sample != metrics.samples().end());
  return sample->value();
}

std::string Encode(Method method, const std::string& text) {
  const std::unique_ptr<google::protobuf::Message> request(
      google::protobuf::MessageFactory::generated_factory()
          ->GetPrototype(InfoOf(method).request())
          ->New());
  HOLDFAST_CHECK(google::protobuf::TextFormat::ParseFromString(text, request.get()));
  return request->SerializeAsString();
}

Credentials TokenIn(const std::string& answer) {
  Credentials credentials;
  credentials.token = wire::FindField(answer, 2);
  return credentials;
}
}  // namespace holdfast::sim
