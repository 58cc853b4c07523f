#include "cli/bench/transport/http2_client.h"

#include <absl/container/inlined_vector.h>
#include <nghttp2/nghttp2.h>

#include <array>
#include <utility>
#include <vector>

#include "core/api/errors.h"
#include "core/client/probe.h"

namespace holdfast::cli::bench {
namespace {
// Answers are consumed as they come, so a wide window holds no memory here.
constexpr std::int32_t kWindow = 64 << 20;

std::string_view View(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies both, and writes to neither.
nghttp2_nv HeaderField(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}
}  // namespace

struct Http2Client::Callbacks {
  using Bytes = const std::uint8_t*;
  static Http2Client& Self(void* user) { return *static_cast<Http2Client*>(user); }

  static int OnHeader(nghttp2_session* /*session*/, const nghttp2_frame* frame, Bytes name,
                      std::size_t name_size, Bytes value, std::size_t value_size,
                      std::uint8_t /*flags*/, void* user) {
    if (const auto stream = Self(user).Find(frame->hd.stream_id)) {
      stream->OnHeader(View(name, name_size), View(value, value_size));
    }
    return 0;
  }

  static int OnChunk(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t id,
                     Bytes bytes, std::size_t size, void* user) {
    if (const auto stream = Self(user).Find(id)) stream->OnBody(View(bytes, size));
    return 0;
  }

  // A server may end a stream on which we are still sending, which then would never close.
  static int OnFrame(nghttp2_session* session, const nghttp2_frame* frame, void* user) {
    const std::int32_t id = frame->hd.stream_id;
    const bool ends = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                      (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (!ends) return 0;
    if (nghttp2_session_get_stream_local_close(session, id) == 0) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
    }
    if (const auto ended = Self(user).streams_.extract(id)) ended.mapped()->OnEnd({});
    return 0;
  }

  static int OnClose(nghttp2_session* /*session*/, std::int32_t id, std::uint32_t code,
                     void* user) {
    if (const auto reset = Self(user).streams_.extract(id)) {
      reset.mapped()->OnEnd(
          Error(Code::kUnavailable, "the stream was reset", nghttp2_http2_strerror(code)));
    }
    return 0;
  }

  static ssize_t ReadBody(nghttp2_session* /*session*/, std::int32_t id, std::uint8_t* buffer,
                          std::size_t room, std::uint32_t* flags, nghttp2_data_source* /*source*/,
                          void* user) {
    const auto stream = Self(user).Find(id);
    if (stream == nullptr) return NGHTTP2_ERR_DEFERRED;  // Its reset is on the way.
    const std::size_t size =
        stream->output_.copy(reinterpret_cast<char*>(buffer), room, stream->sent_);
    stream->sent_ += size;
    if (stream->sent_ == stream->output_.size()) {
      stream->output_.clear();
      stream->sent_ = 0;
      if (stream->complete_) *flags |= NGHTTP2_DATA_FLAG_EOF;
    }
    return size == 0 && !stream->complete_ ? ssize_t{NGHTTP2_ERR_DEFERRED}
                                           : static_cast<ssize_t>(size);
  }
};

Http2Client::Http2Client(Loop& loop, const client::ClientOptions& options, const Url& url)
    : loop_(loop),
      url_(url),
      authority_(url.unix_socket ? "localhost" : url.Address()),
      connection_(Dial(loop, url)),
      dial_timer_(loop, [this] { Fail("no answer"); }),
      deadline_timer_(loop, [this] { ExpireStreams(); }) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* option = nullptr;
  HOLDFAST_CHECK(nghttp2_session_callbacks_new(&callbacks) == 0 &&
                 nghttp2_option_new(&option) == 0);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::OnHeader);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::OnChunk);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::OnFrame);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::OnClose);
  nghttp2_option_set_no_closed_streams(option, 1);
  HOLDFAST_CHECK(nghttp2_session_client_new2(&session_, callbacks, this, option) == 0);
  nghttp2_option_del(option);
  nghttp2_session_callbacks_del(callbacks);
  const auto settings = std::to_array<nghttp2_settings_entry>(
      {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindow}});
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kWindow);

  dial_timer_.Set(Now() + options.dial_timeout);
  deadline_timer_.Set(Now() + kDeadlineStep);
  connection_->Start(*this, url.tls ? options.tls->Connect(client::ServerName(url)) : nullptr);
}

Http2Client::~Http2Client() {
  *alive_ = false;
  nghttp2_session_del(session_);
}

bool Http2Client::usable() const {
  return connection_ != nullptr && nghttp2_session_check_request_allowed(session_) != 0;
}

std::shared_ptr<Http2Client::Stream> Http2Client::Find(std::int32_t id) const {
  const auto found = streams_.find(id);
  return found != streams_.end() ? found->second : nullptr;
}

void Http2Client::Open(std::shared_ptr<Stream> stream, std::string_view method,
                       std::string_view path, std::span<const Header> headers, Instant deadline) {
  absl::InlinedVector<nghttp2_nv, 8> fields{
      HeaderField(":method", method), HeaderField(":scheme", url_.tls ? "https" : "http"),
      HeaderField(":authority", authority_), HeaderField(":path", path)};
  for (const Header& header : headers) fields.push_back(HeaderField(header.name, header.value));
  const nghttp2_data_provider body{{}, Callbacks::ReadBody};
  const std::int32_t id =
      nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(), &body, nullptr);
  HOLDFAST_CHECK(id > 0);
  stream->id_ = id;
  stream->deadline_ = deadline;
  streams_.emplace(id, std::move(stream));
  FlushLater();
}

void Http2Client::Write(Stream& stream, std::string_view prefix, std::string_view bytes,
                        bool last) {
  stream.output_.append(prefix).append(bytes);
  stream.complete_ = last;
  nghttp2_session_resume_data(session_, stream.id_);
  FlushLater();
}

void Http2Client::Cancel(Stream& stream) {
  const std::int32_t id = stream.id_;
  if (streams_.erase(id) == 0) return;
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
  FlushLater();
}

void Http2Client::FlushLater() {
  if (std::exchange(flush_due_, true)) return;
  loop_.Defer([this, alive = alive_] {
    if (*alive) Flush();
  });
}

void Http2Client::Flush() {
  flush_due_ = false;
  if (!open_ || connection_ == nullptr) return;
  const std::uint8_t* bytes = nullptr;
  ssize_t size = 0;
  while ((size = nghttp2_session_mem_send(session_, &bytes)) > 0)
    connection_->Write(View(bytes, size));
  if (size < 0) return Fail(nghttp2_strerror(static_cast<int>(size)));
  if (nghttp2_session_want_read(session_) == 0) Fail("HTTP/2 has ended on it");
}

void Http2Client::OnOpen() {
  open_ = true;
  dial_timer_.Set(kNever);
  FlushLater();
}

void Http2Client::OnData(std::string_view bytes) {
  const ssize_t result = nghttp2_session_mem_recv(
      session_, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (result < 0) return Fail(nghttp2_strerror(static_cast<int>(result)));
  FlushLater();
}

void Http2Client::OnClosed(const Error& why) { Fail(why.ToString()); }

void Http2Client::Fail(const std::string& cause) {
  connection_.reset();
  dial_timer_.Set(kNever);
  const Error error =
      (open_ ? errors::kConnectionLost : errors::kNotSent).Because(url_.ToString() + ": " + cause);
  for (const auto& [id, stream] : std::exchange(streams_, {})) stream->OnEnd(error);
}

// One look at all now and then costs less than a timer for each request.
void Http2Client::ExpireStreams() {
  const Instant now = Now();
  deadline_timer_.Set(now + kDeadlineStep);
  std::vector<std::shared_ptr<Stream>> late;
  for (const auto& [id, stream] : streams_) {
    if (stream->deadline_ <= now) late.push_back(stream);
  }
  for (const auto& stream : late) {
    Cancel(*stream);
    stream->OnEnd(errors::kDeadlineExceeded);
  }
}
}  // namespace holdfast::cli::bench
