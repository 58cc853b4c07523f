// HTTP/2: frames in and out, for many exchanges at once.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "core/base/logger.h"
#include "gateway/http/http2_keepalive.h"
#include "gateway/http/http2_stream.h"

namespace holdfast::gateway {
namespace {
// Frames are made only while the connection holds less than this, which bounds how much output a
// new answer waits behind, besides the kernel's buffer.
constexpr std::size_t kFramedBytes = std::size_t{256} * 1024;
constexpr std::int32_t kStreamWindow = 4 * 1024 * 1024;
constexpr std::int32_t kConnectionWindow = 16 * 1024 * 1024;
// A client may cancel all its streams at once, and then this many a second.
constexpr std::uint64_t kResetsPerSecond = 2000;
// nghttp2 queues a refusal for each bad stream without limit, though the client reads none of them.
constexpr std::size_t kSpareFrames = 10'000;
constexpr std::size_t kFramesPerStream = 4;
// Once all streams together take this much memory, only a connection with few may open more.
constexpr std::size_t kMaxOpenBytes = std::size_t{512} * 1024 * 1024;

std::string_view View(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

bool OpensRequest(const nghttp2_frame& frame) {
  return frame.hd.type == NGHTTP2_HEADERS && frame.headers.cat == NGHTTP2_HCAT_REQUEST;
}

// The server side of an HTTP/2 connection, on nghttp2.
class Http2Codec final : public HttpCodec {
 public:
  explicit Http2Codec(ClientConnection& client)
      : client_(client), session_{client, [this] { FlushLater(); }} {
    const std::uint32_t most_streams = client.options().max_concurrent_streams;
    nghttp2_option* option = nullptr;
    HOLDFAST_CHECK(nghttp2_option_new(&option) == 0);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_no_http_messaging(option, 1);  // Http2RequestCheck does that.
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_stream_reset_rate_limit(option, most_streams + kResetsPerSecond,
                                               kResetsPerSecond);
    HOLDFAST_CHECK(nghttp2_session_server_new2(&session_.nghttp2, Callbacks(), this, option) == 0);
    nghttp2_option_del(option);
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, most_streams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindow},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxHeadBytes},
        // Otherwise a client could build a tree of priorities that takes quadratic time to keep.
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    nghttp2_submit_settings(session_.nghttp2, NGHTTP2_FLAG_NONE, settings, std::size(settings));
    nghttp2_session_set_local_window_size(session_.nghttp2, NGHTTP2_FLAG_NONE, 0,
                                          kConnectionWindow);
  }

  ~Http2Codec() override {
    *self_ = nullptr;
    // Cancelling one call may answer another, so nghttp2 goes last.
    closed_ = true;
    std::exchange(streams_, {}).clear();
    nghttp2_session_del(session_.nghttp2);
  }

  void OnData(std::string_view bytes) override {
    keepalive_.OnInput(Now());
    const ssize_t result = nghttp2_session_mem_recv(
        session_.nghttp2, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    if (result < 0) {
      client_.ReportProtocolError(nghttp2_strerror(static_cast<int>(result)));
      return Abort(result == NGHTTP2_ERR_FLOODED ? NGHTTP2_ENHANCE_YOUR_CALM
                                                 : NGHTTP2_PROTOCOL_ERROR);
    }
    if (client_.connection().unsent() >= kFramedBytes &&
        nghttp2_session_get_outbound_queue_size(session_.nghttp2) >
            kSpareFrames + kFramesPerStream * most_open_) {
      return Abort(NGHTTP2_ENHANCE_YOUR_CALM);
    }
    if (reading_head_ == nullptr) {
      head_due_ = kNever;
    } else if (head_due_ == kNever) {
      head_due_ = Now() + client_.options().header_timeout;
    }
    FlushLater();
  }

  void OnDrained() override {
    if (nghttp2_session_want_write(session_.nghttp2) != 0) FlushLater();
  }

  void OnTimer() override {
    const Instant now = Now();
    if (now >= head_due_ || now >= idle_at_) {
      nghttp2_session_terminate_session(session_.nghttp2, NGHTTP2_NO_ERROR);
      Flush();
      return Close();
    }
    const Http2Keepalive::Action action = keepalive_.OnTimer(now);
    // Nothing is sent first, as that would wait for a client who is not there.
    if (action == Http2Keepalive::Action::kClose) return client_.Drop("it does not answer pings");
    if (action == Http2Keepalive::Action::kPing) {
      nghttp2_submit_ping(session_.nghttp2, NGHTTP2_FLAG_NONE, nullptr);
      FlushLater();
    }
    while (!session_.timeouts.empty() && session_.timeouts.begin()->first <= now) {
      Http2Stream& stream = *Find(session_.timeouts.begin()->second);
      stream.SetTimeout(kNever);
      stream.OnTimeout();
    }
    SetTimer();
  }

  void Drain() override {
    session_.draining = session_.wants_goaway = true;
    for (const auto& [id, stream] : streams_) stream->OnDrain();
    FlushLater();
  }

  [[nodiscard]] std::size_t held() const override { return session_.unsent; }

 private:
  static Http2Codec& Self(void* user_data) { return *static_cast<Http2Codec*>(user_data); }

  static const nghttp2_session_callbacks* Callbacks() {
    using Frame = const nghttp2_frame*;
    using Bytes = const std::uint8_t*;
    static const nghttp2_session_callbacks* const callbacks = [] {
      nghttp2_session_callbacks* made = nullptr;
      HOLDFAST_CHECK(nghttp2_session_callbacks_new(&made) == 0);
      nghttp2_session_callbacks_set_on_begin_headers_callback(
          made, [](nghttp2_session*, Frame frame, void* self) {
            return OpensRequest(*frame) ? Self(self).OpenStream(frame->hd.stream_id) : 0;
          });
      nghttp2_session_callbacks_set_on_header_callback(
          made, [](nghttp2_session*, Frame, Bytes name, std::size_t name_size, Bytes value,
                   std::size_t value_size, std::uint8_t, void* self) {
            Http2Stream* const stream = Self(self).reading_head_;
            if (stream != nullptr) stream->OnHeader(View(name, name_size), View(value, value_size));
            return 0;
          });
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
          made, [](nghttp2_session* session, std::uint8_t flags, std::int32_t id, Bytes bytes,
                   std::size_t size, void* self) {
            nghttp2_session_consume_connection(session, size);
            if (Http2Stream* stream = Self(self).Find(id)) {
              stream->OnBody(View(bytes, size), (flags & NGHTTP2_FLAG_END_STREAM) != 0);
            }
            return 0;
          });
      nghttp2_session_callbacks_set_on_frame_recv_callback(
          made, [](nghttp2_session*, Frame frame, void* self) {
            Self(self).OnFrame(*frame);
            return 0;
          });
      // nghttp2 never ends an invalid head, so later headers must not be added to its stream.
      nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(
          made, [](nghttp2_session*, Frame, int error, void* self) {
            Self(self).reading_head_ = nullptr;
            Self(self).client_.ReportProtocolError(nghttp2_strerror(error));
            return 0;
          });
      nghttp2_session_callbacks_set_on_frame_send_callback(
          made, [](nghttp2_session*, Frame frame, void* self) {
            Self(self).OnFrameSent(*frame);
            return 0;
          });
      nghttp2_session_callbacks_set_on_stream_close_callback(
          made, [](nghttp2_session*, std::int32_t id, std::uint32_t, void* self) {
            Self(self).CloseStream(id);
            return 0;
          });
      nghttp2_session_callbacks_set_send_data_callback(
          made, [](nghttp2_session*, nghttp2_frame*, Bytes frame_head, std::size_t size,
                   nghttp2_data_source* source, void* self) {
            constexpr std::size_t kFrameHeadBytes = 9;
            Connection& connection = Self(self).client_.connection();
            connection.Write(View(frame_head, kFrameHeadBytes));
            static_cast<Http2Stream*>(source->ptr)->SendFrame(connection, size);
            return connection.unsent() < kFramedBytes ? 0 : static_cast<int>(NGHTTP2_ERR_PAUSE);
          });
      return made;
    }();
    return callbacks;
  }

  Http2Stream* Find(std::int32_t id) {
    const auto found = streams_.find(id);
    return found == streams_.end() ? nullptr : found->second.get();
  }

  int OpenStream(std::int32_t id) {
    reading_head_ = nullptr;
    head_due_ = kNever;
    // GOAWAY promises that later streams were not acted on, so that clients may send them again.
    const bool memory_short = session_.stream_memory.bytes() > MemoryCharge::kUnitBytes &&
                              MemoryCharge::Total(MemoryCharge::Pool::kOpenStreams) > kMaxOpenBytes;
    if (said_goaway_ || memory_short || session_.unsent > client_.options().max_unsent_bytes) {
      return nghttp2_submit_rst_stream(session_.nghttp2, NGHTTP2_FLAG_NONE, id,
                                       NGHTTP2_REFUSED_STREAM);
    }
    reading_head_ = (streams_[id] = std::make_unique<Http2Stream>(session_, id)).get();
    most_open_ = std::max(most_open_, streams_.size());
    idle_at_ = kNever;
    return 0;
  }

  void OnPing() {
    if (keepalive_.OnPing(Now()) || std::exchange(pings_too_often_, true)) return;
    // gRPC's clients know these words, and then ping less often.
    constexpr std::string_view kReason = "too_many_pings";
    nghttp2_submit_goaway(session_.nghttp2, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(session_.nghttp2),
                          NGHTTP2_ENHANCE_YOUR_CALM,
                          reinterpret_cast<const std::uint8_t*>(kReason.data()), kReason.size());
  }

  // nghttp2 answers some errors without reporting an invalid frame.
  void OnFrameSent(const nghttp2_frame& frame) {
    if (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) {
      keepalive_.OnAnswerSent();
    } else if (frame.hd.type == NGHTTP2_RST_STREAM &&
               frame.rst_stream.error_code == NGHTTP2_FLOW_CONTROL_ERROR) {
      client_.ReportProtocolError("a stream broke the rules of flow control");
    } else if (frame.hd.type == NGHTTP2_GOAWAY && frame.goaway.error_code != NGHTTP2_NO_ERROR) {
      client_.ReportProtocolError(
          std::string("the connection ends with ") +
          nghttp2_http2_strerror(frame.goaway.error_code) + " " +
          Quoted(View(frame.goaway.opaque_data, frame.goaway.opaque_data_len)));
      said_error_ = true;
    }
  }

  void OnFrame(const nghttp2_frame& frame) {
    if (frame.hd.type == NGHTTP2_PING && (frame.hd.flags & NGHTTP2_FLAG_ACK) == 0) OnPing();
    if (frame.hd.type != NGHTTP2_HEADERS && frame.hd.type != NGHTTP2_DATA) return;
    const bool last = (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    Http2Stream* const stream =
        OpensRequest(frame) ? std::exchange(reading_head_, nullptr) : Find(frame.hd.stream_id);
    if (stream == nullptr) return;
    if (OpensRequest(frame)) stream->OnHeadEnd(!last);
    if (frame.hd.type == NGHTTP2_HEADERS && !OpensRequest(frame) && !last) {
      stream->Check(Error(Code::kInvalidArgument, "trailers do not end their stream"));
    }
    if (last) stream->OnBodyEnd();
  }

  void CloseStream(std::int32_t id) {
    const auto node = streams_.extract(id);
    if (node && node.mapped().get() == reading_head_) reading_head_ = nullptr;
  }

  void FlushLater() {
    if (closed_ || std::exchange(flush_due_, true)) return;
    client_.loop().DeferIfFree([self = self_] {
      if (*self != nullptr) (*self)->Flush();
    });
  }

  void Flush() {
    if (closed_) return;
    if (session_.wants_goaway && !std::exchange(said_goaway_, true)) {
      nghttp2_submit_goaway(session_.nghttp2, NGHTTP2_FLAG_NONE,
                            nghttp2_session_get_last_proc_stream_id(session_.nghttp2),
                            NGHTTP2_NO_ERROR, nullptr, 0);
    }
    Connection& connection = client_.connection();
    while (connection.unsent() < kFramedBytes) {
      const std::uint8_t* bytes = nullptr;
      const ssize_t size = nghttp2_session_mem_send(session_.nghttp2, &bytes);
      if (size < 0) return Abort(NGHTTP2_INTERNAL_ERROR);
      if (size == 0) break;
      connection.Write(View(bytes, static_cast<std::size_t>(size)));
    }
    flush_due_ = false;
    // Sending at once lets this client work while other connections are flushed. A full connection
    // is left to send later, as it relies on the OnDrained that follows.
    if (connection.unsent() < kFramedBytes) connection.SendNow();
    client_.CountUnread();
    if (session_.wants_goaway && !said_goaway_) FlushLater();
    if (said_error_ || (nghttp2_session_want_read(session_.nghttp2) == 0 &&
                        nghttp2_session_want_write(session_.nghttp2) == 0)) {
      return Close();
    }
    for (const std::int32_t id : std::exchange(session_.with_room, {})) {
      if (Http2Stream* stream = Find(id)) stream->OnRoom();
    }
    if (streams_.empty() && idle_at_ == kNever) idle_at_ = Now() + client_.options().idle_timeout;
    SetTimer();
  }

  void SetTimer() {
    for (const std::int32_t id : session_.new_timeouts) {
      if (Http2Stream* stream = Find(id)) stream->IndexTimeout();
    }
    session_.new_timeouts.clear();
    client_.SetTimer(
        std::min({idle_at_, head_due_, keepalive_.due(),
                  session_.timeouts.empty() ? kNever : session_.timeouts.begin()->first}));
  }

  // After a fatal error nghttp2 allows nothing but deleting the session, so the GOAWAY is our own.
  // Its last stream is the highest possible, which promises nothing about any call.
  void Abort(std::uint32_t code) {
    closed_ = true;
    reading_head_ = nullptr;
    for (const auto& [id, stream] : streams_) stream->Silence();
    std::exchange(streams_, {}).clear();
    const char goaway[] = {
        0, 0, 8, NGHTTP2_GOAWAY,         0, 0, 0, 0, 0, 0x7f, '\xff', '\xff', '\xff',
        0, 0, 0, static_cast<char>(code)};
    client_.connection().Write(std::string_view(goaway, sizeof goaway));
    nghttp2_session_del(std::exchange(session_.nghttp2, nullptr));
    Close();
  }

  void Close() {
    closed_ = true;
    client_.Close();
  }

  ClientConnection& client_;
  Http2Session session_;
  Http2Keepalive keepalive_{client_.options(), Now()};
  absl::flat_hash_map<std::int32_t, std::unique_ptr<Http2Stream>> streams_;
  Http2Stream* reading_head_ = nullptr;  // The stream whose head is arriving.
  std::size_t most_open_ = 0;            // The most streams that have been open at once.
  // When the connection closes for being idle, or for a head that does not end.
  Instant idle_at_ = kNever;
  Instant head_due_ = kNever;
  bool flush_due_ = false;
  bool said_goaway_ = false;
  bool said_error_ = false;  // In a GOAWAY.
  bool pings_too_often_ = false;
  bool closed_ = false;
  // Holds null once the codec is destroyed, for a deferred flush to see.
  const std::shared_ptr<Http2Codec*> self_ = std::make_shared<Http2Codec*>(this);
};
}  // namespace

std::unique_ptr<HttpCodec> MakeHttp2Codec(ClientConnection& client) {
  return std::make_unique<Http2Codec>(client);
}
}  // namespace holdfast::gateway
