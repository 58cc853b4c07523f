#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/io/connection.h"
#include "tls/context.h"

struct nghttp2_session;

namespace holdfast::client {
// The name that the certificate of the server at `url` must cover.
inline std::string ServerName(const Url& url) { return url.unix_socket ? "localhost" : url.host; }

// One HTTP/2 connection, dialled at once and never again. All that a turn of the loop sends leaves
// in one write, and no request leaves before the server has greeted. It must not be destroyed from
// inside a callback, and ends no stream when it is.
//
// While streams are open it pings after 10 s of silence, and gives up after 10 s more. It also ends
// once the server's certificate is no longer trusted.
class Http2Client final : private Connection::Handler {
 public:
  // The most that a server may send on a stream beyond what has been consumed.
  static constexpr std::int32_t kStreamWindow = 4 << 20;

  struct Header {
    std::string_view name;
    std::string_view value;
  };

  // A request and its response. The callbacks run from the loop, and may use the client.
  class Stream {
   public:
    virtual ~Stream() = default;
    // For trailers too.
    virtual void OnHeader(std::string_view name, std::string_view value) = 0;
    // Returns whether the bytes are consumed. If not, Consume must say when they are.
    virtual bool OnBody(std::string_view bytes) = 0;
    // The last call. An error is errors::kNotSent if the server cannot have acted on the request,
    // and otherwise errors::kConnectionLost or errors::kDeadlineExceeded.
    virtual void OnEnd(const Status& status) = 0;

   private:
    friend Http2Client;
    std::int32_t id_ = 0;
    Instant deadline_;
    std::string output_;
    std::size_t taken_ = 0;  // The part of `output_` that nghttp2 has.
    bool complete_ = false;
    bool sent_ = false;  // Its headers may have left.
  };

  // `tls` is needed if the URL asks for TLS.
  Http2Client(Loop& loop, const Url& url, std::shared_ptr<const tls::Context> tls,
              Duration connect_timeout);
  ~Http2Client() override;

  // The client must be usable(). A stream may be opened again once it has ended.
  void Open(std::shared_ptr<Stream> stream, std::string_view method, std::string_view path,
            std::span<const Header> headers, Instant deadline);

  // These do nothing once the stream has ended.

  // Adds to the request's body. `last` ends it. The caller bounds unsent().
  void Write(Stream& stream, std::string_view prefix, std::string_view bytes, bool last);
  void Consume(const Stream& stream, std::size_t bytes);
  // A deadline is noticed within 50 ms.
  void SetDeadline(Stream& stream, Instant deadline);
  // The stream gets no further callback.
  void Cancel(const Stream& stream);

  // False once it has broken, or the server wants no more requests on it.
  [[nodiscard]] bool usable() const;
  [[nodiscard]] bool greeted() const { return greeted_; }
  [[nodiscard]] bool idle() const { return streams_.empty(); }
  // Of all requests' bodies.
  [[nodiscard]] std::size_t unsent() const { return unsent_; }
  // The error of a stream that is cut off now.
  [[nodiscard]] static Error CutOff(const Stream& stream, const std::string& cause);

 private:
  struct Callbacks;

  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  void OnDrained() override { FlushLater(); }
  void OnClosed(const Error& why) override;

  [[nodiscard]] std::shared_ptr<Stream> Find(std::int32_t id) const;
  // Returns null if the stream has ended.
  std::shared_ptr<Stream> Remove(std::int32_t id);
  void FlushLater();
  void Flush();
  void ExpireStreams();
  void KeepAlive();
  void CheckTrust();
  // Says what answered in place of an HTTP/2 server, or else returns `cause`.
  [[nodiscard]] std::string Diagnose(std::string cause) const;
  void Fail(const std::string& cause);

  Loop& loop_;
  const Url url_;
  const std::string authority_;
  const std::shared_ptr<const tls::Context> tls_;
  nghttp2_session* session_ = nullptr;
  std::unique_ptr<Connection> connection_;  // Null once broken.
  std::map<std::int32_t, std::shared_ptr<Stream>> streams_;
  std::size_t unsent_ = 0;
  std::string first_bytes_;  // Until the server has greeted.
  Timer dial_timer_;
  Timer deadline_timer_{loop_, [this] { ExpireStreams(); }};
  Instant next_deadline_ = kNever;
  Timer ping_timer_{loop_, [this] { KeepAlive(); }};
  Instant heard_at_;
  Timer trust_timer_{loop_, [this] { CheckTrust(); }};
  std::uint64_t trust_generation_ = 0;
  bool open_ = false;
  bool greeted_ = false;
  bool pinged_ = false;  // And nothing has been heard since.
  bool flush_due_ = false;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
};
}  // namespace holdfast::client
