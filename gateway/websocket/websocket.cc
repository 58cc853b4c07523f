#include "gateway/websocket/websocket.h"

#include <absl/container/inlined_vector.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/span.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "core/base/text.h"
#include "gateway/http/problem.h"

namespace holdfast::gateway {
namespace {
namespace asio = boost::asio;
namespace beast = boost::beast;
using beast::error_code;

// The stream that Beast reads and writes. Writes go to the HTTP exchange at once. A read that
// finds no input waits for Feed.
class ExchangeStream {
 public:
  explicit ExchangeStream(Exchange& http) : http_(http) {}

  void Feed(std::string_view bytes) {
    input_ = asio::buffer(bytes);
    waiting_read_.maybe_invoke();
    context_->restart();
    context_->poll();
    input_ = {};
  }

  // NOLINTBEGIN(readability-identifier-naming): Asio's stream concepts fix these names.
  using executor_type = asio::io_context::executor_type;
  [[nodiscard]] executor_type get_executor() const { return context_->get_executor(); }

  std::size_t write_some(const auto& buffers, error_code& error) {
    error = {};
    // Beast passes the payload's buffers on as they are, after the frame's head.
    auto next = payload.begin();
    for (const asio::const_buffer buffer : beast::buffers_range_ref(buffers)) {
      const std::string_view bytes(static_cast<const char*>(buffer.data()), buffer.size());
      if (bytes.empty()) continue;
      while (next != payload.end() && next->view.empty()) ++next;
      const bool same = next != payload.end() && next->view.data() == bytes.data();
      http_.Write({OutputBytes(bytes, same ? next++->owner : nullptr)});
    }
    return beast::buffer_bytes(buffers);
  }

  void async_write_some(const auto& buffers, auto handler) {
    error_code error;
    const std::size_t size = write_some(buffers, error);
    asio::post(*context_, beast::bind_front_handler(std::move(handler), error, size));
  }

  void async_read_some(const auto& buffers, auto handler) {
    waiting_read_.emplace(
        [this, buffers, handler = std::move(handler)](error_code error = {}) mutable {
          const std::size_t size = asio::buffer_copy(buffers, input_);
          input_ += size;
          asio::post(*context_, beast::bind_front_handler(std::move(handler), error, size));
        });
    if (input_.size() > 0) waiting_read_.invoke();
  }

  // Ending the exchange closes the socket, so these two have nothing to do.
  friend void beast_close_socket(ExchangeStream&) {}
  friend void async_teardown(beast::role_type, ExchangeStream& stream, auto handler) {
    asio::post(*stream.context_, beast::bind_front_handler(std::move(handler), error_code()));
  }

  // Beast's blocking calls require these, but only those that write are used.
  std::size_t write_some(const auto& buffers);
  std::size_t read_some(const auto& buffers);
  std::size_t read_some(const auto& buffers, error_code& error);
  // NOLINTEND(readability-identifier-naming)

  // The message that is being written, so that its shared bytes are not copied.
  std::span<const OutputBytes> payload;

 private:
  // Beast's handlers run on an io_context that only Feed polls, so input is never queued. It is
  // shared, as a thread's connections may be destroyed after the thread has ended.
  static std::shared_ptr<asio::io_context> ThreadContext() {
    thread_local const auto context = std::make_shared<asio::io_context>();
    return context;
  }

  Exchange& http_;
  const std::shared_ptr<asio::io_context> context_ = ThreadContext();
  asio::const_buffer input_;
  beast::saved_handler waiting_read_;
};

// Payloads are passed on as they arrive, so the size of a message costs no memory here.
class WebSocket final : public Exchange, public Responder {
 public:
  explicit WebSocket(Exchange& http) : http_(http) {
    stream_.read_message_max(0);
    stream_.auto_fragment(false);
  }

  // Has Beast check the handshake. The exchange has not begun, so it drops the response that Beast
  // writes, and Begin sends one with the responder's own headers.
  error_code Accept() {
    using beast::http::field;
    beast::http::request<beast::http::empty_body> upgrade(beast::http::verb::get, "/", 11);
    upgrade.set(field::host, request()[Field::kHost]);
    upgrade.set(field::connection, "upgrade");
    upgrade.set(field::upgrade, "websocket");
    upgrade.set(field::sec_websocket_key, request()[Field::kWebSocketKey]);
    upgrade.set(field::sec_websocket_version, request()[Field::kWebSocketVersion]);
    stream_.set_option(
        beast::websocket::stream_base::decorator([this](beast::websocket::response_type& response) {
          accept_key_ = response[field::sec_websocket_accept];
        }));
    error_code error;
    stream_.accept(upgrade, error);
    return error;
  }

  void Start(const MakeResponder& make) {
    const auto protocols = SplitList(request()[Field::kWebSocketProtocol], ',');
    bearer_ = protocols.size() == 2 && protocols[0] == "Bearer";
    if (bearer_) request().Set(Field::kAuthorization, std::string(protocols[1]));
    Read();
    inner_ = make(*this);
    stream_.next_layer().Feed({});  // This frees the handlers that closed sockets have left.
  }

  RequestHead& request() override { return http_.request(); }
  std::shared_ptr<const Credentials> credentials() override { return http_.credentials(); }
  void AddHeader(std::string_view name, std::string value) override {
    http_.AddHeader(name, std::move(value));
  }
  void Respond(int status, std::string_view type, std::string_view body) override {
    http_.Respond(status, type, body);
  }
  [[nodiscard]] bool ended() const override { return http_.ended(); }
  bool HasRoom() override { return http_.HasRoom(); }
  bool Hold(std::size_t bytes) override { return http_.Hold(bytes); }
  void SetTimeout(Instant when) override { http_.SetTimeout(when); }
  void Evict() override { http_.Evict(); }

  void Begin(std::string_view) override {
    http_.AddHeader("upgrade", "websocket");
    http_.AddHeader("sec-websocket-accept", accept_key_);
    if (bearer_) http_.AddHeader("sec-websocket-protocol", "Bearer");
    http_.SwitchProtocols();
  }

  void WriteAll(std::span<const OutputBytes> pieces, bool more) override {
    absl::InlinedVector<asio::const_buffer, 4> buffers;
    for (const OutputBytes& piece : pieces) buffers.push_back(asio::buffer(piece.view));
    stream_.next_layer().payload = pieces;
    error_code closed;  // A write after the end does nothing, as with any Exchange.
    stream_.write_some(!more, beast::span<const asio::const_buffer>(buffers.data(), buffers.size()),
                       closed);
    stream_.next_layer().payload = {};
  }

  void End(std::span<const Header>) override {
    if (stream_.is_open()) stream_.async_close(beast::websocket::normal, [](error_code) {});
    http_.End({});
  }

  void OnBody(std::string_view bytes) override { stream_.next_layer().Feed(bytes); }
  void OnRoom() override { inner_->OnRoom(); }
  void OnTimeout() override { inner_->OnTimeout(); }
  void OnDrain() override { inner_->OnDrain(); }

 private:
  void Read() {
    stream_.async_read_some(asio::buffer(payload_), [this](error_code error, std::size_t size) {
      if (error == asio::error::operation_aborted) return;  // This object may be gone.
      if (error) {
        // Beast has sent the close frame that answers the client's, or that names its mistake.
        http_.End({});
        return inner_.reset();
      }
      inner_->OnBody({payload_.data(), size});
      if (stream_.is_open()) Read();
    });
  }

  Exchange& http_;
  beast::websocket::stream<ExchangeStream, /*deflateSupported=*/false> stream_{http_};
  std::array<char, 1024> payload_{};
  std::string accept_key_;
  bool bearer_ = false;
  std::unique_ptr<Responder> inner_;  // Null only once the response has ended.
};
}  // namespace

bool WantsWebSocket(const RequestHead& request) {
  return !request.http2 && request.method() == "GET" &&
         EqualsIgnoringCase(request[Field::kUpgrade], "websocket");
}

std::unique_ptr<Responder> ServeWebSocket(Exchange& exchange, const MakeResponder& make) {
  const RequestHead& request = exchange.request();
  if (request[Field::kWebSocketVersion] != "13") {
    exchange.AddHeader("sec-websocket-version", "13");
    return Rejected(exchange, {426, "only version 13 of WebSocket is spoken here"});
  }
  auto socket = std::make_unique<WebSocket>(exchange);
  if (request[Field::kWebSocketKey].empty() || request.content_length() > 0 ||
      request.Has(Field::kTransferEncoding) || socket->Accept()) {
    return Rejected(exchange, {400, "a WebSocket opens with a Sec-WebSocket-Key and no body"});
  }
  socket->Start(make);
  return socket;
}
}  // namespace holdfast::gateway
