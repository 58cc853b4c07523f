#pragma once
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/client/client.h"
#include "core/io/connection.h"

struct nghttp2_session;

namespace holdfast::cli::bench {
// One HTTP/2 connection, dialled at once and never again. All that a turn of the loop sends leaves
// in one write. It must not be destroyed from inside a callback, and ends no stream when it is.
class Http2Client final : private Connection::Handler {
 public:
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
    virtual void OnBody(std::string_view bytes) = 0;
    // The last call. An error is the transport's, or says that the deadline passed.
    virtual void OnEnd(const Status& status) = 0;

   private:
    friend Http2Client;
    std::int32_t id_ = 0;
    Instant deadline_;
    std::string output_;
    std::size_t sent_ = 0;
    bool complete_ = false;
  };

  Http2Client(Loop& loop, const client::ClientOptions& options, const Url& url);
  ~Http2Client() override;

  // The client must be usable(). The deadline is noticed within kDeadlineStep.
  void Open(std::shared_ptr<Stream> stream, std::string_view method, std::string_view path,
            std::span<const Header> headers, Instant deadline);
  // Adds to the request's body, which the caller bounds. `last` ends it.
  void Write(Stream& stream, std::string_view prefix, std::string_view bytes, bool last);
  // The stream gets no further callback.
  void Cancel(Stream& stream);

  // False once it has broken, or the server wants no more requests on it.
  [[nodiscard]] bool usable() const;
  [[nodiscard]] bool idle() const { return streams_.empty(); }

 private:
  static constexpr Duration kDeadlineStep = 50ms;
  struct Callbacks;

  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  void OnClosed(const Error& why) override;

  [[nodiscard]] std::shared_ptr<Stream> Find(std::int32_t id) const;
  void FlushLater();
  void Flush();
  void ExpireStreams();
  void Fail(const std::string& cause);

  Loop& loop_;
  Url url_;
  std::string authority_;
  nghttp2_session* session_ = nullptr;
  std::unique_ptr<Connection> connection_;  // Null once broken.
  absl::flat_hash_map<std::int32_t, std::shared_ptr<Stream>> streams_;
  Timer dial_timer_;
  Timer deadline_timer_;
  bool open_ = false;
  bool flush_due_ = false;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
};
}  // namespace holdfast::cli::bench
