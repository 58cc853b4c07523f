#include "core/client/http2_client.h"

#include <absl/container/inlined_vector.h>
#include <fmt/core.h>
#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/api/errors.h"

namespace holdfast::client {
namespace {
// The connection's bytes are consumed as they come, so one slow stream holds up no other.
constexpr std::int32_t kConnectionWindow = 64 << 20;
// Further frames wait in their streams until the socket has taken this much.
constexpr std::size_t kMaxFlushedBytes = 1 << 20;
constexpr std::size_t kMaxHeaderBytes = 256
                                        << 10;  // More than any server takes, so that it says so.
constexpr std::size_t kDiagnosedBytes = 256;
constexpr Duration kDeadlineStep = 50ms;
constexpr Duration kPingPeriod =
    10s;  // etcd hangs up on those that ping more often than every 5 s.
constexpr Duration kTrustPeriod = 500ms;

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

  static int BeforeSend(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    if (frame->hd.type != NGHTTP2_HEADERS) return 0;
    if (const auto stream = Self(user).Find(frame->hd.stream_id)) stream->sent_ = true;
    return 0;
  }

  static int OnChunk(nghttp2_session* session, std::uint8_t /*flags*/, std::int32_t id, Bytes bytes,
                     std::size_t size, void* user) {
    nghttp2_session_consume_connection(session, size);
    const auto stream = Self(user).Find(id);
    if (stream && stream->OnBody(View(bytes, size))) Self(user).Consume(*stream, size);
    return 0;
  }

  static int OnFrame(nghttp2_session* session, const nghttp2_frame* frame, void* user) {
    if (frame->hd.type == NGHTTP2_SETTINGS && !std::exchange(Self(user).greeted_, true)) {
      Self(user).dial_timer_.Set(kNever);
    }
    const std::int32_t id = frame->hd.stream_id;
    const bool ends = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                      (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (!ends) return 0;
    // A server may end a stream on which we are still sending, which then would never close.
    if (nghttp2_session_get_stream_local_close(session, id) == 0) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
    }
    if (const auto ended = Self(user).Remove(id)) ended->OnEnd({});
    return 0;
  }

  static int OnClose(nghttp2_session* /*session*/, std::int32_t id, std::uint32_t code,
                     void* user) {
    const auto reset = Self(user).Remove(id);
    if (reset == nullptr) return 0;
    // This is also the code of those that a GOAWAY has left out.
    if (code == NGHTTP2_REFUSED_STREAM) reset->sent_ = false;
    reset->OnEnd(
        CutOff(*reset, fmt::format("{}: the stream was reset with {}", Self(user).url_.ToString(),
                                   nghttp2_http2_strerror(code))));
    return 0;
  }

  static ssize_t ReadBody(nghttp2_session* /*session*/, std::int32_t id, std::uint8_t* buffer,
                          std::size_t room, std::uint32_t* flags, nghttp2_data_source* /*source*/,
                          void* user) {
    const auto stream = Self(user).Find(id);
    if (stream == nullptr) return NGHTTP2_ERR_DEFERRED;  // Its reset is on the way.
    std::string& output = stream->output_;
    const std::size_t size = output.copy(reinterpret_cast<char*>(buffer), room, stream->taken_);
    stream->taken_ += size;
    Self(user).unsent_ -= size;
    if (2 * stream->taken_ >= output.size()) output.erase(0, std::exchange(stream->taken_, 0));
    if (output.empty() && output.capacity() > kMaxFlushedBytes) output.shrink_to_fit();
    if (output.empty() && stream->complete_) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return size == 0 && !stream->complete_ ? ssize_t{NGHTTP2_ERR_DEFERRED}
                                           : static_cast<ssize_t>(size);
  }
};

Http2Client::Http2Client(Loop& loop, const Url& url, std::shared_ptr<const tls::Context> tls,
                         Duration connect_timeout)
    : loop_(loop),
      url_(url),
      authority_(url.unix_socket ? "localhost" : url.Address()),
      tls_(std::move(tls)),
      connection_(Dial(loop, url)),
      dial_timer_(loop, [this, connect_timeout] {
        Fail(Diagnose(fmt::format("no answer within {} ms", connect_timeout / 1ms)));
      }) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* option = nullptr;
  HOLDFAST_CHECK(nghttp2_session_callbacks_new(&callbacks) == 0 &&
                 nghttp2_option_new(&option) == 0);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::OnHeader);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::OnChunk);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::OnFrame);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::OnClose);
  nghttp2_session_callbacks_set_before_frame_send_callback(callbacks, Callbacks::BeforeSend);
  nghttp2_option_set_no_closed_streams(option, 1);
  nghttp2_option_set_no_auto_window_update(option, 1);
  nghttp2_option_set_max_send_header_block_length(option, kMaxHeaderBytes);
  // This holds requests back until the server's SETTINGS arrive. In TLS 1.3 the server judges our
  // certificate after our handshake is over, and a refusal must not leave a write in doubt.
  nghttp2_option_set_peer_max_concurrent_streams(option, 0);
  HOLDFAST_CHECK(nghttp2_session_client_new2(&session_, callbacks, this, option) == 0);
  nghttp2_option_del(option);
  nghttp2_session_callbacks_del(callbacks);
  const auto settings = std::to_array<nghttp2_settings_entry>(
      {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindow}});
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kConnectionWindow);

  dial_timer_.Set(Now() + connect_timeout);
  ping_timer_.Set(Now() + kPingPeriod);
  if (!url.tls) {
    connection_->Start(*this, nullptr);
    return;
  }
  trust_generation_ = tls_->generation();
  trust_timer_.Set(Now() + kTrustPeriod);
  connection_->Start(*this, tls_->Connect(ServerName(url)));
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

std::shared_ptr<Http2Client::Stream> Http2Client::Remove(std::int32_t id) {
  const auto removed = streams_.extract(id);
  if (!removed) return nullptr;
  Stream& stream = *removed.mapped();
  unsent_ -= std::exchange(stream.output_, {}).size() - std::exchange(stream.taken_, 0);
  stream.id_ = 0;
  return removed.mapped();
}

Error Http2Client::CutOff(const Stream& stream, const std::string& cause) {
  return (stream.sent_ ? errors::kConnectionLost : errors::kNotSent).Because(cause);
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
  stream->complete_ = stream->sent_ = false;
  SetDeadline(*stream, deadline);
  streams_.emplace_hint(streams_.end(), id, std::move(stream));
  FlushLater();
}

void Http2Client::Write(Stream& stream, std::string_view prefix, std::string_view bytes,
                        bool last) {
  if (stream.id_ == 0 || stream.complete_) return;
  stream.output_.append(prefix).append(bytes);
  unsent_ += prefix.size() + bytes.size();
  stream.complete_ = last;
  nghttp2_session_resume_data(session_, stream.id_);
  FlushLater();
}

void Http2Client::Consume(const Stream& stream, std::size_t bytes) {
  if (stream.id_ == 0 || bytes == 0) return;
  nghttp2_session_consume_stream(session_, stream.id_, bytes);
  FlushLater();
}

void Http2Client::SetDeadline(Stream& stream, Instant deadline) {
  stream.deadline_ = deadline;
  if (deadline < next_deadline_) deadline_timer_.Set(next_deadline_ = deadline);
}

void Http2Client::Cancel(const Stream& stream) {
  const std::int32_t id = stream.id_;
  if (Remove(id) == nullptr) return;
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
  while (connection_->unsent() < kMaxFlushedBytes &&
         (size = nghttp2_session_mem_send(session_, &bytes)) > 0) {
    connection_->Write(View(bytes, size));
  }
  if (size < 0) return Fail(nghttp2_strerror(static_cast<int>(size)));
  if (nghttp2_session_want_read(session_) == 0) Fail(Diagnose("the connection was shut down"));
}

void Http2Client::OnOpen() {
  open_ = true;
  FlushLater();
}

void Http2Client::OnData(std::string_view bytes) {
  heard_at_ = Now();
  pinged_ = false;
  if (!greeted_) first_bytes_ += bytes.substr(0, kDiagnosedBytes - first_bytes_.size());
  const ssize_t result = nghttp2_session_mem_recv(
      session_, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (result < 0) return Fail(Diagnose(nghttp2_strerror(static_cast<int>(result))));
  FlushLater();
}

void Http2Client::OnClosed(const Error& why) {
  if (!greeted_ && open_ && !url_.tls) {
    Fail(Diagnose(
        "it hung up without a word; it may expect TLS (https://), or not be a client port"));
  } else if (!greeted_ && url_.tls && why.code == Code::kCancelled) {
    Fail(Diagnose("it hung up during the TLS handshake; it may speak plain HTTP (http://)"));
  } else {
    Fail(Diagnose(why.ToString()));
  }
}

std::string Http2Client::Diagnose(std::string cause) const {
  constexpr char kTlsAlert = 21;
  if (greeted_ || first_bytes_.empty()) return cause;
  const bool tls = first_bytes_[0] == kTlsAlert || first_bytes_.find("TLS") != std::string::npos;
  return tls && !url_.tls ? "plain HTTP on a TLS port: use https://"
                          : "it does not speak gRPC; is this a client port?";
}

void Http2Client::Fail(const std::string& cause) {
  connection_.reset();
  for (Timer* timer : {&dial_timer_, &ping_timer_, &trust_timer_}) timer->Set(kNever);
  while (!streams_.empty()) {
    const std::shared_ptr<Stream> stream = Remove(streams_.begin()->first);
    stream->OnEnd(CutOff(*stream, url_.ToString() + ": " + cause));
  }
}

// One look at all now and then costs less than a timer for each request.
void Http2Client::ExpireStreams() {
  const Instant now = Now();
  Instant next = kNever;
  std::vector<std::shared_ptr<Stream>> late;
  for (const auto& [id, stream] : streams_) {
    if (stream->deadline_ <= now) {
      late.push_back(stream);
    } else {
      next = std::min(next, stream->deadline_);
    }
  }
  deadline_timer_.Set(next_deadline_ = std::max(next, now + kDeadlineStep));
  for (const auto& stream : late) {
    if (stream->id_ == 0) continue;
    Cancel(*stream);
    stream->OnEnd(errors::kDeadlineExceeded);
  }
}

void Http2Client::KeepAlive() {
  if (pinged_) return Fail("it has stopped answering pings");
  const Instant now = Now();
  if (now < heard_at_ + kPingPeriod) return ping_timer_.Set(heard_at_ + kPingPeriod);
  ping_timer_.Set(now + kPingPeriod);
  if (idle() || !greeted_) return;
  pinged_ = true;
  nghttp2_submit_ping(session_, NGHTTP2_FLAG_NONE, nullptr);
  FlushLater();
}

void Http2Client::CheckTrust() {
  trust_timer_.Set(Now() + kTrustPeriod);
  const std::uint64_t generation = tls_->generation();
  if (!open_ || std::exchange(trust_generation_, generation) == generation) return;
  const Status trusted = connection_->cipher()->Recheck();
  if (!trusted.ok()) Fail(trusted.error().ToString());
}
}  // namespace holdfast::client
