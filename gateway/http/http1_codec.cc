// HTTP/1.0 and 1.1: one exchange at a time.
#include <boost/beast/http/basic_parser.hpp>
#include <limits>
#include <optional>

#include "core/base/text.h"
#include "gateway/http/client_connection.h"
#include "gateway/http/problem.h"

namespace holdfast::gateway {
namespace {
namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

// A stream has room while the connection holds less than this.
constexpr std::size_t kRoomBytes = std::size_t{128} * 1024;
// Beyond this, input waits until the client has read some output.
constexpr std::size_t kBacklogBytes = std::size_t{4} * 1024 * 1024;
// After an early answer, a body up to this size is read and dropped to keep the connection.
constexpr std::size_t kSkippedBodyBytes = std::size_t{256} * 1024;

// Fills in a RequestHead, and hands on the body as it comes.
class Parser final : public http::basic_parser<true> {
 public:
  explicit Parser(RequestHead& request) : request_(request) {
    header_limit(kMaxHeadBytes);
    body_limit(std::numeric_limits<std::uint64_t>::max());  // Each API has its own limit.
  }

  // Returns the body bytes that the last `put` found. They point into its input.
  std::string_view TakeBody() { return std::exchange(body_, {}); }
  [[nodiscard]] bool old_version() const { return request_.http10; }

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, error_code&) override {
    constexpr int kHttp11 = 11;
    request_.http10 = version < kHttp11;
    request_.Set(Field::kMethod, method);
    std::string_view path = target;
    // The absolute form names the host itself.
    if (const auto mark = path.find("://"); !path.starts_with('/') && mark != path.npos) {
      path.remove_prefix(mark + 3);
      const std::size_t end = std::min(path.find_first_of("/?"), path.size());
      request_.Set(Field::kHost, path.substr(0, end));
      path.remove_prefix(end);
    }
    request_.Set(Field::kTarget, path);
  }
  void on_field_impl(http::field, Text name, Text value, error_code&) override {
    // Older Beast reports a chunked body's trailers here too, and by then the head is in use.
    if (!head_ended_) request_.Add(Lowered(name), value);
  }
  // This overrides only in newer Beast.
  void on_trailer_field_impl(http::field, Text, Text, error_code&) {}
  std::size_t on_body_impl(Text bytes, error_code&) override {
    body_ = bytes;
    return bytes.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_response_impl(int, Text, int, error_code&) override {}
  void on_header_impl(error_code&) override { head_ended_ = true; }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  RequestHead& request_;
  std::string_view body_;
  bool head_ended_ = false;
};

class Http1Codec final : public HttpCodec, public Exchange {
 public:
  explicit Http1Codec(ClientConnection& client)
      : client_(client), connection_(client.connection()) {}
  ~Http1Codec() override {
    response_ = ResponseState::kEnded;
    responder_.reset();
  }

  void OnData(std::string_view bytes) override {
    if (input_.empty()) {
      input_ = Consume(bytes);
    } else {
      input_.append(bytes);
      input_.erase(0, input_.size() - Consume(input_).size());
    }
    if (input_ended_) FinishAfterHalfClose();
    if (input_.empty() && input_.capacity() > kMaxHeadBytes) input_.shrink_to_fit();
    // Reading goes on during a call, as that is how a client's leaving is noticed.
    connection_.PauseReading(input_.size() > 2 * kMaxHeadBytes ||
                             connection_.unsent() + held_ > kBacklogBytes);
  }

  bool OnHalfClose() override {
    input_ended_ = true;
    FinishAfterHalfClose();
    return true;
  }

  void OnDrained() override {
    if (std::exchange(wants_room_, false) && responder_active()) responder_->OnRoom();
    OnData({});
  }

  void OnTimer() override {
    if (responder_active()) return responder_->OnTimeout();
    if (parser_ && !routed_) return Refuse(408, "the request's headers took too long to arrive");
    Close();
  }

  void Drain() override {
    keep_alive_ = false;
    draining_ = true;
    if (responder_active()) return responder_->OnDrain();
    client_.SetTimer(Now() + kDrainGrace);
  }

  RequestHead& request() override { return request_; }
  std::shared_ptr<const Credentials> credentials() override {
    return client_.CredentialsOf(request_);
  }

  void AddHeader(std::string_view name, std::string value) override {
    if (response_ == ResponseState::kNone)
      headers_.append(name).append(": ").append(value).append("\r\n");
  }

  void Respond(int status, std::string_view type, std::string_view body) override {
    if (response_ != ResponseState::kNone) return;
    if (muted_) return CutOff();
    if (body.size() > kAssuredUnreadBytes && !client_.MayHold(body.size())) return RefuseAnswer();
    if (!parser_->is_done() && (parser_->chunked() || request_.ExpectsContinue() ||
                                request_.content_length() > kSkippedBodyBytes)) {
      keep_alive_ = false;
    }
    const bool bodiless = status == 204 || status == 304;
    if (!bodiless) {
      headers_ += "content-length: ";
      AppendInteger(headers_, body.size());
      headers_ += "\r\n";
    }
    WriteHead(status, type);
    if (!bodiless && request_.method() != "HEAD") connection_.Write(body);
    client_.CountUnread();
    Ended();
  }

  void Begin(std::string_view type) override {
    if (response_ != ResponseState::kNone) return;
    if (muted_) return CutOff();
    headers_ += "x-accel-buffering: no\r\n";  // Otherwise nginx holds a watch's events back.
    // HTTP/1.0 can only end a stream by closing.
    if (parser_->old_version()) keep_alive_ = false;
    if (!parser_->old_version()) headers_ += "transfer-encoding: chunked\r\n";
    WriteHead(200, type);
    if (request_.method() == "HEAD") return Ended();
    response_ = parser_->old_version() ? ResponseState::kBare : ResponseState::kChunked;
  }

  void SwitchProtocols() override {
    if (response_ != ResponseState::kNone) return;
    connection_.Write("HTTP/1.1 101 Switching Protocols\r\nconnection: Upgrade\r\n" + headers_ +
                      "\r\n");
    response_ = ResponseState::kBare;
    switched_ = true;
    keep_alive_ = false;
  }

  void WriteAll(std::span<const OutputBytes> pieces, bool /*more*/) override {
    const bool chunked = response_ == ResponseState::kChunked;
    const std::size_t size = SizeOf(pieces);
    if ((!chunked && response_ != ResponseState::kBare) || size == 0) return;
    if (muted_ || !client_.MayHold(size)) return CutOff();
    if (chunked) {
      std::string line;
      AppendInteger(line, size, 16);
      connection_.Write(line += "\r\n");
    }
    for (const OutputBytes& piece : pieces) connection_.Write(piece);
    if (chunked) connection_.Write("\r\n");
    client_.CountUnread();
  }

  void End(std::span<const Header>) override {
    if (response_ == ResponseState::kEnded) return;
    if (muted_) return CutOff();
    if (response_ == ResponseState::kChunked) connection_.Write("0\r\n\r\n");
    if (!parser_->is_done() && parser_->chunked()) keep_alive_ = false;
    Ended();
  }

  [[nodiscard]] bool ended() const override { return response_ == ResponseState::kEnded; }

  bool HasRoom() override {
    const bool room = connection_.unsent() < kRoomBytes;
    wants_room_ |= !room;
    return room;
  }

  bool Hold(std::size_t bytes) override {
    if (client_.Hold(held_, bytes)) return true;
    if (response_ != ResponseState::kEnded) RefuseAnswer();
    return false;
  }

  void SetTimeout(Instant when) override {
    if (response_ != ResponseState::kEnded) client_.SetTimer(when);
  }

  void Evict() override { keep_alive_ = false; }

 private:
  enum class ResponseState : std::uint8_t { kNone, kChunked, kBare, kEnded };

  [[nodiscard]] bool responder_active() const {
    return responder_ && response_ != ResponseState::kEnded;
  }

  // Returns the input that must wait: part of a head, or requests pipelined behind the current one.
  std::string_view Consume(std::string_view bytes) {
    while (!closed_) {
      if (switched_) {
        if (!bytes.empty() && responder_active()) responder_->OnBody(bytes);
        break;
      }
      if (parser_ && parser_->is_done()) {
        if (response_ != ResponseState::kEnded || connection_.unsent() > kRoomBytes) return bytes;
        Reset();
      }
      if (!parser_) {
        // Some clients end a body with a spare line break.
        bytes.remove_prefix(std::min(bytes.find_first_not_of("\r\n"), bytes.size()));
        if (bytes.empty()) break;
        parser_.emplace(request_);
        client_.SetTimer(Now() + client_.options().header_timeout);
      }
      if (bytes.empty() || !Parse(bytes)) return bytes;
    }
    return {};
  }

  // Runs the parser once. Returns false if it needs more input.
  bool Parse(std::string_view& bytes) {
    error_code error;
    const std::size_t taken = parser_->put(boost::asio::buffer(bytes.data(), bytes.size()), error);
    bytes.remove_prefix(taken);
    // Beast's own limit is on what one `put` sees, so a head that comes line by line escapes it.
    if (!routed_) head_bytes_ += taken;
    const bool waits = error == http::error::need_more;
    const std::size_t held = (routed_ ? 0 : head_bytes_) + (waits ? bytes.size() : 0);
    if (waits && held <= kMaxHeadBytes) return false;
    if (held > kMaxHeadBytes || error == http::error::header_limit) {
      Refuse(431, "the request line and the headers may take 64 KiB together");
    } else if (error) {
      Refuse(400, "this is not a well-formed HTTP request: " + error.message());
    } else if (!routed_ && parser_->is_header_done()) {
      Route();
    }
    const std::string_view body = parser_->TakeBody();
    if (!body.empty() && responder_active()) responder_->OnBody(body);
    if (parser_->is_done() && responder_active()) responder_->OnBodyEnd();
    return true;
  }

  void Route() {
    // In request smuggling, a proxy and a server disagree on where a body ends.
    if (request_.Has(Field::kTransferEncoding) &&
        (!parser_->chunked() ||
         !EqualsIgnoringCase(request_[Field::kTransferEncoding], "chunked"))) {
      return Refuse(501, "the only Transfer-Encoding understood is chunked");
    }
    routed_ = true;
    keep_alive_ = parser_->keep_alive() && !draining_;
    client_.SetTimer(kNever);
    responder_ = client_.Route(*this);
    if (response_ == ResponseState::kNone && request_.ExpectsContinue() &&
        !parser_->old_version() && !parser_->is_done()) {
      connection_.Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    if (draining_ && responder_active()) responder_->OnDrain();
  }

  void WriteHead(int status, std::string_view type) {
    thread_local std::string head;
    head = "HTTP/1.1 ";
    AppendInteger(head, status);
    head.append(" ").append(ReasonPhrase(status)).append("\r\ndate: ").append(HttpDate());
    if (!type.empty()) head.append("\r\ncontent-type: ").append(type);
    if (!keep_alive_) head += "\r\nconnection: close";
    if (keep_alive_ && parser_->old_version()) head += "\r\nconnection: keep-alive";
    connection_.Write(head.append("\r\n").append(headers_).append("\r\n"));
  }

  // The next request is taken up in OnDrained, as the responder may be on the stack here.
  void Ended() {
    response_ = ResponseState::kEnded;
    if (held_ > 0) Hold(0);
    if (!keep_alive_) return Close();
    const GatewayOptions& options = client_.options();
    client_.SetTimer(Now() + (parser_->is_done() ? options.idle_timeout : options.body_timeout));
  }

  void Reset() {
    responder_.reset();
    if (held_ > 0) Hold(0);
    parser_.reset();
    request_.Clear();
    headers_.clear();
    head_bytes_ = 0;
    response_ = ResponseState::kNone;
    routed_ = false;
    wants_room_ = false;
  }

  void Refuse(int status, const std::string& why) {
    keep_alive_ = false;
    RespondWithProblem(*this, {status, why});
    response_ = ResponseState::kEnded;
    responder_.reset();
    Close();
  }

  // Only a GET gets a 429. Another method may have made a change, which a refusal would deny.
  void RefuseAnswer() {
    if (request_.method() != "GET" || response_ != ResponseState::kNone) return CutOff();
    headers_.clear();
    RespondWithProblem(*this, {429, "too many large answers are waiting to be read"});
  }

  // A client that has half-closed may be waiting for its answers, or may have gone: only a write
  // would tell. So short calls are finished, and calls that could wait for ever are cut off.
  void FinishAfterHalfClose() {
    if (closed_) return;
    if (switched_ || !parser_ || !parser_->is_done()) {
      CutOff();
    } else if (responder_active()) {
      muted_ = true;
      responder_->OnDrain();
      muted_ = false;
    }
    if (closed_) responder_.reset();
  }

  void CutOff() {
    response_ = ResponseState::kEnded;
    Close();
  }

  void Close() {
    closed_ = true;
    client_.Close();
  }

  ClientConnection& client_;
  Connection& connection_;
  std::string input_;
  RequestHead request_;
  std::optional<Parser> parser_;  // Set from a request's first byte until its answer has ended.
  std::string headers_;
  std::size_t head_bytes_ = 0;  // Of the request, as far as the parser has taken it.
  std::size_t held_ = 0;        // By the responder.
  ResponseState response_ = ResponseState::kNone;
  bool routed_ = false;
  bool keep_alive_ = false;
  bool switched_ = false;
  bool wants_room_ = false;
  bool draining_ = false;
  bool input_ended_ = false;
  bool muted_ = false;  // While set, any output closes the connection instead.
  bool closed_ = false;
  std::unique_ptr<Responder> responder_;
};
}  // namespace

std::unique_ptr<HttpCodec> MakeHttp1Codec(ClientConnection& client) {
  return std::make_unique<Http1Codec>(client);
}
}  // namespace holdfast::gateway
