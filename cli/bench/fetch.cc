// In plain text this speaks HTTP/1.0, whose answer ends with the connection. With TLS it speaks
// HTTP/2, as that is all that a client's context offers.
#include "cli/bench/fetch.h"

#include <fmt/core.h>
#include <nghttp2/nghttp2.h>

#include <array>
#include <optional>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/client/probe.h"
#include "core/io/connection.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::size_t kMaxBytes = std::size_t{16} << 20;

std::string_view Text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies both, and writes to neither.
nghttp2_nv Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

class Getter final : private Connection::Handler {
 public:
  Getter(Loop& loop, const client::ClientOptions& options, const Url& url, std::string_view path)
      : loop_(loop),
        connection_(Dial(loop, url)),
        timer_(loop, [this] { End(errors::kDeadlineExceeded); }) {
    const std::string host = url.unix_socket ? "localhost" : url.Address();
    if (url.tls) {
      Submit(host, path);
    } else {
      request_ = fmt::format("GET {} HTTP/1.0\r\nHost: {}\r\n\r\n", path, host);
    }
    timer_.Set(Now() + options.timeout);
    connection_->Start(*this, url.tls ? options.tls->Connect(client::ServerName(url)) : nullptr);
  }
  ~Getter() override { nghttp2_session_del(session_); }

  Result<std::string> Await() {
    while (!ending_) loop_.Run();
    HOLDFAST_TRY(*ending_);
    if (status_ != "200") return Error(Code::kUnavailable, "HTTP status " + Quoted(status_));
    return std::move(body_);
  }

 private:
  static Getter& Self(void* user) { return *static_cast<Getter*>(user); }

  void Submit(std::string_view host, std::string_view path) {
    nghttp2_session_callbacks* callbacks = nullptr;
    HOLDFAST_CHECK(nghttp2_session_callbacks_new(&callbacks) == 0);
    nghttp2_session_callbacks_set_on_header_callback(
        callbacks, [](auto*, auto*, auto* name, auto name_size, auto* value, auto value_size, auto,
                      void* user) {
          if (Text(name, name_size) == ":status") Self(user).status_ = Text(value, value_size);
          return 0;
        });
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        callbacks, [](auto*, auto, auto, auto* bytes, auto size, void* user) {
          Self(user).Keep(Text(bytes, size));
          return 0;
        });
    nghttp2_session_callbacks_set_on_stream_close_callback(
        callbacks, [](auto*, auto, std::uint32_t code, void* user) {
          Self(user).End(code == 0 ? Status() : Error(Code::kUnavailable, "the stream was reset"));
          return 0;
        });
    HOLDFAST_CHECK(nghttp2_session_client_new(&session_, callbacks, this) == 0);
    nghttp2_session_callbacks_del(callbacks);
    const std::array headers{Header(":method", "GET"), Header(":scheme", "https"),
                             Header(":authority", host), Header(":path", path)};
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, nullptr, 0);
    nghttp2_submit_request(session_, nullptr, headers.data(), headers.size(), nullptr, nullptr);
  }

  void SendFrames() {
    const std::uint8_t* bytes = nullptr;
    for (ssize_t size = 0; (size = nghttp2_session_mem_send(session_, &bytes)) > 0;) {
      connection_->Write(Text(bytes, size));
    }
  }

  void OnOpen() override { session_ == nullptr ? connection_->Write(request_) : SendFrames(); }

  void OnData(std::string_view bytes) override {
    if (session_ == nullptr) return Keep(bytes);
    const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
    if (nghttp2_session_mem_recv(session_, data, bytes.size()) < 0) {
      return End(Error(Code::kUnavailable, "it does not speak HTTP/2"));
    }
    SendFrames();
  }

  void OnClosed(const Error& why) override {
    const std::size_t blank_line = body_.find("\r\n\r\n");
    if (session_ != nullptr || why.code != Code::kCancelled) return End(why);
    if (!body_.starts_with("HTTP/1.") || blank_line == std::string::npos) {
      return End(Error(Code::kUnavailable, "it does not speak HTTP/1"));
    }
    status_ = body_.substr(body_.find_first_of(" \r") + 1, 3);
    body_.erase(0, blank_line + 4);
    End({});
  }

  void Keep(std::string_view bytes) {
    if (body_.size() > kMaxBytes) return End(Error(Code::kOutOfRange, "the page is too long"));
    body_ += bytes;
  }

  void End(const Status& status) {
    if (!ending_) ending_ = status;
    loop_.Stop();
  }

  Loop& loop_;
  std::unique_ptr<Connection> connection_;
  Timer timer_;
  std::string request_;
  nghttp2_session* session_ = nullptr;
  std::string status_;
  std::string body_;
  std::optional<Status> ending_;
};
}  // namespace

Result<std::string> Fetch(Loop& loop, const client::ClientOptions& options, const Url& url,
                          std::string_view path) {
  if (url.tls && options.tls == nullptr) {
    return Error(Code::kInvalidArgument, "https needs the endpoints to use TLS too");
  }
  return Getter(loop, options, url, path).Await();
}
}  // namespace holdfast::cli::bench
