#include "gateway/v3/api.h"

#include <absl/container/flat_hash_map.h>

#include "core/base/text.h"
#include "gateway/http/problem.h"
#include "gateway/json/splitter.h"
#include "gateway/json/transcode.h"
#include "gateway/rpc/rpc_responder.h"
#include "gateway/rpc/service_client.h"
#include "gateway/websocket/websocket.h"

namespace holdfast::gateway {
namespace {
constexpr std::string_view kJson = "application/json";
// How much of a large answer one turn of the loop encodes.
constexpr std::size_t kSliceBytes = std::size_t{256} * 1024;

// Versions of etcd spell errors in two ways, and each has its clients, so the body has both.
std::string ErrorBody(const Error& error, bool stream) {
  const std::string code = std::to_string(static_cast<int>(error.code));
  const int status = HttpStatusOf(error.code);
  std::string message;
  AppendJsonString(message, error.message);
  std::string members = R"("code":)" + code + R"(,"message":)" + message;
  if (!error.detail.empty()) {
    AppendJsonString(members += R"(,"holdfast":)", error.detail);
  }
  if (!stream) return R"({"error":)" + message + "," + members + "}";
  return R"({"error":{"grpc_code":)" + code + R"(,"http_code":)" + std::to_string(status) +
         R"(,"http_status":")" + std::string(ReasonPhrase(status)) + R"(",)" + members + "}}\n";
}

void RespondWithError(Exchange& exchange, const Error& error, bool stream = false) {
  const int status = HttpStatusOf(error.code);
  if (status == 429 || status == 503) exchange.AddHeader("retry-after", "1");
  exchange.Respond(status, kJson, ErrorBody(error, stream));
}

class JsonResponder final : public RpcResponder {
 public:
  JsonResponder(const Backend& backend, Exchange& exchange, const MethodInfo& method,
                bool websocket)
      : RpcResponder(backend, exchange, {method.shape, &method}),
        method_(method),
        body_(backend),
        splitter_(backend),
        websocket_(websocket) {
    // A WebSocket's requests can only come once it is open.
    if (websocket) BeginStream();
    Start(kHttpTimeout);
    if (!splits()) CheckSize(exchange.request().content_length());
  }

  void OnBody(std::string_view bytes) override {
    if (!splits()) {
      if (!CheckSize(body_.size() + bytes.size())) return;
      if (const Status status = body_.Append(bytes); !status.ok()) Fail(status.error());
      return;
    }
    while (!bytes.empty() && !ended()) {
      const bool blank = bytes.find_first_not_of(" \t\r\n") == std::string_view::npos;
      const auto json = splitter_.Next(bytes);
      if (!json.ok()) return Fail(json.error());
      if (const auto& whole = *json) {
        Transcode(*whole);
      } else if (!blank) {
        OnPartOfRequest();
      }
    }
  }

  void OnBodyEnd() override {
    const std::string rest = splits() ? splitter_.TakeRest() : body_.Take();
    if (!splits() || !rest.empty()) Transcode(rest);
    OnRequestsEnd();
  }

 private:
  [[nodiscard]] bool splits() const { return method_.shape == CallShape::kBothStream; }
  [[nodiscard]] bool streams() const { return method_.shape != CallShape::kUnary; }

  bool CheckSize(std::uint64_t json_size) {
    if (json_size <= backend_.max_json_bytes()) return true;
    Fail(MessageTooLarge(json_size / 4 * 3, backend_.max_message_bytes()));
    return false;
  }

  void Transcode(std::string_view json) {
    Result<std::string> wire = JsonToWire(*method_.request(), json, Dialect::kEtcd);
    if (!wire.ok()) return Fail(wire.error());
    const std::size_t limit = backend_.max_message_bytes();
    if (wire->size() > limit) return Fail(MessageTooLarge(wire->size(), limit));
    OnRequest(std::move(*wire));
  }

  void BeginStream() {
    if (!std::exchange(begun_, true)) exchange_.Begin(kJson);
  }

  void Announce(std::size_t /*size*/) override {
    part_writer_ = std::make_unique<IncrementalJsonWriter>(*method_.response(), "", kSliceBytes);
  }

  void SendPart(std::string_view part) {
    if (!begun_) AddAge(exchange_, staleness());
    BeginStream();
    std::string json;
    if (!part_writer_->AppendPart(part, json)) return SendStatus(ServiceClient::Unreadable());
    exchange_.Write({}, json);
  }

  // The HTTP status has been sent, so a failure leaves the JSON unclosed, which no parser accepts.
  void EndParts(const Status& status) {
    std::string json;
    if (status.ok()) {
      part_writer_->Next(json);
    } else {
      json = "\n" + ErrorBody(status.error(), false);
    }
    exchange_.Write({}, json);
    exchange_.End({});
  }

  void SendAnswer(std::string_view message) override {
    if (part_writer_) return SendPart(message);
    // A stream's messages are not sliced: they are bounded, and clients need each in one chunk.
    if (!streams() && message.size() > 2 * kSliceBytes) return SendInSlices(message);
    std::string json;
    json.reserve(message.size() / 2 * 3 + 256);
    if (streams()) json = R"({"result":)";
    if (!WireToJson(*method_.response(), message, Dialect::kEtcd, json)) {
      return SendStatus(ServiceClient::Unreadable());
    }
    if (!streams()) {
      AddAge(exchange_, staleness());
      return exchange_.Respond(200, kJson, json);
    }
    BeginStream();
    exchange_.Write(json, websocket_ ? "}" : "}\n");
  }

  void SendInSlices(std::string_view message) {
    AddAge(exchange_, staleness());
    BeginStream();
    slice_writer_ = std::make_unique<IncrementalJsonWriter>(*method_.response(),
                                                            std::string(message), kSliceBytes);
    next_slice_.emplace(backend_.loop, [this] { SendSlice(); });
    next_slice_->Set(Now());
  }

  // A malformed message leaves the JSON unclosed, as the HTTP status has been sent.
  void SendSlice() {
    std::string json;
    const bool readable = slice_writer_->Next(json);
    exchange_.Write({}, json);
    if (readable && !slice_writer_->done()) return next_slice_->Set(Now());
    slice_writer_.reset();
    exchange_.End({});
  }

  void SendStatus(const Status& status) override {
    if (!status.ok() && !begun_) return RespondWithError(exchange_, status.error(), streams());
    if (part_writer_) return EndParts(status);
    if (!streams()) return;
    BeginStream();
    if (!status.ok()) exchange_.Write({}, ErrorBody(status.error(), true));
    exchange_.End({});
  }

  const MethodInfo& method_;
  RequestBuffer body_;
  JsonSplitter splitter_;
  bool websocket_;
  bool begun_ = false;
  std::unique_ptr<IncrementalJsonWriter> part_writer_;   // Set if the Service answers in parts.
  std::unique_ptr<IncrementalJsonWriter> slice_writer_;  // Set if it sent a large answer whole.
  std::optional<Timer> next_slice_;
};
}  // namespace

std::unique_ptr<Responder> RouteV3(const Backend& backend, Exchange& exchange) {
  static const auto methods = [] {
    absl::flat_hash_map<std::string_view, const MethodInfo*, std::hash<std::string_view>> by_route;
    for (const MethodInfo& info : AllMethods())
      by_route[info.json_route] = by_route[info.json_alias] = &info;
    by_route.erase("");
    return by_route;
  }();
  const RequestHead& request = exchange.request();
  const std::string_view path = request.path();
  const auto found = methods.find(path.substr(path.find('/', 1)));
  if (found == methods.end()) {
    RespondWithError(exchange, {Code::kNotFound, "Not Found"});
    return nullptr;
  }
  const MethodInfo& method = *found->second;
  if (method.shape == CallShape::kBothStream && WantsWebSocket(request)) {
    return ServeWebSocket(exchange, [&](Exchange& socket) {
      return std::make_unique<JsonResponder>(backend, socket, method, true);
    });
  }
  if (request.method() != "POST") {
    RespondWithError(exchange, {Code::kUnimplemented, "Method Not Allowed"});
    return nullptr;
  }
  return std::make_unique<JsonResponder>(backend, exchange, method, false);
}
}  // namespace holdfast::gateway
