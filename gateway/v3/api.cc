#include "gateway/v3/api.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "core/base/text.h"
#include "gateway/http/problem.h"
#include "gateway/http/response_body.h"
#include "gateway/json/splitter.h"
#include "gateway/json/transcode.h"
#include "gateway/rpc/answer_reader.h"
#include "gateway/rpc/rpc_responder.h"
#include "gateway/websocket/websocket.h"

namespace holdfast::gateway {
namespace {
constexpr std::string_view kJson = "application/json";
// Some clients need each message of a stream in one chunk, so this much of one is gathered.
constexpr std::size_t kMaxGatheredBytes = std::size_t{8} << 20;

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

class JsonResponder final : public RpcResponder, private AnswerVisitor {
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

  ~JsonResponder() override {
    if (reader_) reader_->Stop();
  }

  void OnRoom() override { reader_ ? reader_->Resume() : NotifyRoom(); }

  void OnBody(std::string_view bytes) override {
    if (!splits()) {
      if (!CheckSize(body_.size() + bytes.size())) return;
      if (const Status status = body_.Append(bytes, exchange_.request().content_length());
          !status.ok())
        Fail(status.error());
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

  AnswerReader& Reader() {
    if (reader_) return *reader_;
    // The pointer owns nothing: the destructor stops the reader.
    const std::shared_ptr<AnswerVisitor> visitor(std::shared_ptr<void>(),
                                                 static_cast<AnswerVisitor*>(this));
    reader_ = std::make_shared<AnswerReader>(backend_.loop, method_.method, visitor,
                                             AnswerClient::Of(exchange_), [this] { NotifyRoom(); });
    return *reader_;
  }

  bool HasRoom() override { return reader_ ? reader_->HasRoom() : exchange_.HasRoom(); }
  void Announce(std::size_t size) override { Reader().Announce(size); }

  void SendAnswer(std::string_view head, const SharedBytes& tail) override {
    if (reader_ || streams() || tail.size() > 0 || head.size() > FieldScanner::kRunBytes) {
      return Reader().Add(head, tail);
    }
    std::string json;
    json.reserve(head.size() / 2 * 3 + 256);
    if (!WireToJson(*method_.response(), head, Dialect::kEtcd, json)) {
      return WriteEnd(AnswerReader::Unreadable());
    }
    AddAge(exchange_, staleness());
    exchange_.Respond(200, kJson, json);
  }

  void SendStatus(const Status& status) override {
    if (reader_ && !reader_->idle()) return reader_->End(status);
    if (reader_) reader_->Stop();
    WriteEnd(status);
  }

  // The reader calls the rest.

  [[nodiscard]] bool Enters(std::uint32_t number, std::size_t size) const override {
    return writer_->Enters(number, size);
  }
  bool Enter(std::uint32_t number) override { return writer_->Enter(number); }
  void Leave() override { writer_->Leave(); }

  void OnMessageBegin() override {
    if (!streams()) {
      AddAge(exchange_, staleness());
      writer_.emplace(*method_.response(), answer_.text());
      return;
    }
    writer_.emplace(*method_.response(), answer_.text() = R"({"result":)",
                    [this](const SharedBytes& events) { Gather(events); });
  }

  bool OnFields(std::uint32_t number, std::string_view fields) override {
    if (!writer_->OnFields(number, fields)) return false;
    if (!streams()) {
      answer_.Flush();
    } else if (gathered_.size() + answer_.text().size() >= (split_ ? 1 : kMaxGatheredBytes)) {
      WriteGathered(/*more=*/true);
    }
    return true;
  }

  void OnMessageEnd() override {
    writer_->Leave();
    writer_.reset();
    if (!streams()) return answer_.End();
    answer_.text() += websocket_ ? "}" : "}\n";
    WriteGathered(/*more=*/false);
  }

  void Gather(const SharedBytes& events) {
    gathered_.Append(SharedBytes(std::exchange(answer_.text(), {})));
    gathered_.Append(events);
  }

  void WriteGathered(bool more) {
    BeginStream();
    const SharedBytes rest(std::exchange(answer_.text(), {}));
    absl::InlinedVector<OutputBytes, 4> pieces;
    gathered_.ForEach(gathered_.size(), [&](const OutputBytes& bytes) {
      pieces.push_back(bytes);
      return true;
    });
    pieces.emplace_back(rest);
    exchange_.WriteAll(pieces, split_ = more);
    gathered_.Drop(gathered_.size());
    std::string().swap(gathered_.buffer());
  }

  void OnEnd(const Status& status) override {
    if (ended() || status.ok()) return WriteEnd(status);
    Fail(status.error());
  }

  void WriteEnd(const Status& status) {
    if (!status.ok() && answer_.begun()) {
      return answer_.EndWithError(ErrorBody(status.error(), false));
    }
    if (!status.ok() && !begun_) return RespondWithError(exchange_, status.error(), streams());
    if (!streams()) return;
    BeginStream();
    if (split_) exchange_.Write({"\n"});  // The message is left unclosed.
    if (!status.ok()) exchange_.Write({ErrorBody(status.error(), true)});
    exchange_.End({});
  }

  const MethodInfo& method_;
  RequestBuffer body_;
  JsonSplitter splitter_;
  bool websocket_;
  bool begun_ = false;  // Of a stream.
  bool split_ = false;  // Part of a stream's message has been written.
  std::shared_ptr<AnswerReader> reader_;
  std::optional<IncrementalJsonWriter> writer_;
  ResponseBody answer_{exchange_, kJson};  // A stream uses only its text.
  OutputQueue gathered_;                   // What comes before that text in a stream's message.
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
