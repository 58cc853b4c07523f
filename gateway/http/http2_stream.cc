#include "gateway/http/http2_stream.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "gateway/http/problem.h"

namespace holdfast::gateway {
namespace {
// A stream has room while it holds less than this. Once all the streams of a connection hold the
// second amount, only an empty one has.
constexpr std::size_t kStreamRoomBytes = std::size_t{128} * 1024;
constexpr std::size_t kSharedRoomBytes = std::size_t{16} * 1024 * 1024;
// A stream that holds more than this may send no more until it has read some.
constexpr std::size_t kStreamBacklogBytes = std::size_t{4} * 1024 * 1024;
// Writes up to this size are never refused: they are the answers that say a change was made.
constexpr std::size_t kSmallBytes = 1024;
constexpr std::size_t kWorthSharingBytes = 4096;
// How long a client may go on sending a request that has been answered.
constexpr Duration kLateBodyTime = 2s;

constexpr std::string_view kGrpc = "application/grpc";

using HeaderBlock = absl::InlinedVector<nghttp2_nv, 8>;

void Add(HeaderBlock& block, std::string_view name, std::string_view value, bool constant) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  const int flags = NGHTTP2_NV_FLAG_NO_COPY_NAME | (constant ? NGHTTP2_NV_FLAG_NO_COPY_VALUE : 0);
  block.push_back(
      {bytes(name), bytes(value), name.size(), value.size(), static_cast<std::uint8_t>(flags)});
}
}  // namespace

Http2Stream::Http2Stream(Http2Session& session, std::int32_t id) : session_(session), id_(id) {
  request_.http2 = true;
  ChargeMemory();
}

Http2Stream::~Http2Stream() {
  ended_ = true;
  responder_.reset();
  MoveTimeout(kNever);
  session_.unsent -= unsent();
  if (held_ > 0) session_.client.Release(held_);
  session_.stream_memory.Set(session_.stream_memory.bytes() - charged_);
}

// HPACK can expand a head a thousandfold, so heads count towards the streams' memory.
void Http2Stream::ChargeMemory() {
  constexpr std::size_t kStreamBytes = 1024;
  const std::size_t charge = kStreamBytes + std::min(head_bytes_, kMaxHeadBytes);
  session_.stream_memory.Set(session_.stream_memory.bytes() - std::exchange(charged_, charge) +
                             charge);
}

std::shared_ptr<const Credentials> Http2Stream::credentials() {
  return session_.client.CredentialsOf(request_);
}

void Http2Stream::AddHeader(std::string_view name, std::string value) {
  if (!begun_) headers_.push_back({name, std::move(value)});
}

void Http2Stream::Respond(int status, std::string_view type, std::string_view body) {
  if (begun_ || ended_) return;
  if (body.size() > kAssuredUnreadBytes && request_.method() == "GET" &&
      !session_.client.MayHold(body.size())) {
    return RefuseAnswer();
  }
  if (!type.empty() && type != kGrpc) AddHeader("content-length", std::to_string(body.size()));
  const bool with_body = !body.empty() && request_.method() != "HEAD";
  SubmitHead(status, type, with_body);
  if (with_body) Write({body});
  End({});
  if (!with_body) AwaitRestOfRequest();
}

void Http2Stream::Begin(std::string_view type) {
  if (begun_ || ended_) return;
  const bool with_body = request_.method() != "HEAD";
  SubmitHead(200, type, with_body);
  if (with_body) return;
  End({});
  AwaitRestOfRequest();
}

// Only a GET gets a 429. Another method may have made a change, which a refusal would deny.
void Http2Stream::RefuseAnswer() {
  if (begun_ || request_.method() != "GET") return Reset(NGHTTP2_INTERNAL_ERROR);
  headers_.clear();
  RespondWithProblem(*this, {429, "too many large answers are waiting to be read"});
}

void Http2Stream::SubmitHead(int status, std::string_view type, bool with_body) {
  begun_ = true;
  const std::string number = status == 200 ? "" : std::to_string(status);
  HeaderBlock block;
  Add(block, ":status", status == 200 ? std::string_view("200") : number, status == 200);
  if (!type.empty()) Add(block, "content-type", type, true);
  if (type != kGrpc) Add(block, "date", HttpDate(), false);
  for (const Header& header : headers_) Add(block, header.name, header.value, false);
  const nghttp2_data_provider provider{
      {.ptr = this},
      [](nghttp2_session*, std::int32_t, std::uint8_t*, std::size_t most, std::uint32_t* flags,
         nghttp2_data_source* source,
         void*) { return static_cast<Http2Stream*>(source->ptr)->PlanFrame(most, *flags); }};
  // "Incremental" streams of one urgency take turns, whatever priority the client asked for.
  const nghttp2_extpri in_turn{NGHTTP2_EXTPRI_DEFAULT_URGENCY, 1};
  nghttp2_session_change_extpri_stream_priority(session_.nghttp2, id_, &in_turn, 1);
  nghttp2_submit_response(session_.nghttp2, id_, block.data(), block.size(),
                          with_body ? &provider : nullptr);
  headers_.clear();
  session_.flush_later();
}

void Http2Stream::WriteAll(std::span<const OutputBytes> pieces, bool /*more*/) {
  if (ended_) return;
  const std::size_t size = SizeOf(pieces);
  if (size > kSmallBytes && !session_.client.MayHold(size)) {
    return Reset(NGHTTP2_INTERNAL_ERROR);
  }
  for (const OutputBytes& piece : pieces) {
    // One copy then serves for the connection's queue too.
    const bool share = piece.owner == nullptr && piece.view.size() >= kWorthSharingBytes;
    share ? output_.Append(SharedBytes(std::string(piece.view))) : output_.Append(piece);
  }
  session_.unsent += size;
  Resume();
}

void Http2Stream::End(std::span<const Header> trailers) {
  if (ended_) return;
  SetTimeout(kNever);
  ended_ = true;
  succeeded_ =
      trailers.size() == 1 && trailers[0].name == "grpc-status" && trailers[0].value == "0";
  if (!succeeded_) headers_.assign(trailers.begin(), trailers.end());
  Resume();
}

bool Http2Stream::HasRoom() {
  const bool room =
      unsent() == 0 || (unsent() < kStreamRoomBytes && session_.unsent < kSharedRoomBytes);
  wants_room_ |= !room;
  return room;
}

bool Http2Stream::Hold(std::size_t bytes) {
  if (session_.client.Hold(held_, bytes)) return true;
  if (!ended_) RefuseAnswer();
  return false;
}

void Http2Stream::SetTimeout(Instant when) {
  if (when == timeout_ || (ended_ && when != kNever)) return;
  MoveTimeout(when);
  if (when != kNever) session_.flush_later();  // The flush sets the timer.
}

void Http2Stream::MoveTimeout(Instant when) {
  if (std::exchange(timeout_indexed_, false)) session_.timeouts.erase({timeout_, id_});
  timeout_ = when;
  std::vector<std::int32_t>& fresh = session_.new_timeouts;
  if (!fresh.empty() && fresh.back() == id_) fresh.pop_back();
  if (when != kNever) fresh.push_back(id_);
}

void Http2Stream::IndexTimeout() {
  timeout_indexed_ = timeout_ != kNever;
  if (timeout_indexed_) session_.timeouts.insert({timeout_, id_});
}

void Http2Stream::Evict() {
  session_.wants_goaway = true;
  session_.flush_later();
}

bool Http2Stream::Check(const Status& well_formed) {
  if (!well_formed.ok() && !std::exchange(malformed_, true)) {
    session_.client.ReportProtocolError(well_formed.error().message);
    Reset(NGHTTP2_PROTOCOL_ERROR);
  }
  return !malformed_;
}

void Http2Stream::OnHeader(std::string_view name, std::string_view value) {
  if (malformed_ || !Check(check_.OnHeader(name, value))) return;
  head_bytes_ += name.size() + value.size();
  if (head_bytes_ <= kMaxHeadBytes) request_.Add(name, value);
}

void Http2Stream::OnHeadEnd(bool body_follows) {
  request_ended_ = !body_follows;
  ChargeMemory();
  if (!Check(check_.OnHeadEnd()) || (!body_follows && !Check(check_.OnBodyEnd()))) return;
  if (head_bytes_ > kMaxHeadBytes) {
    return RespondWithProblem(*this, {431, "the path and the headers may take 64 KiB together"});
  }
  responder_ = session_.client.Route(*this);
  if (body_follows && !begun_ && request_.ExpectsContinue()) {
    HeaderBlock block;
    Add(block, ":status", "100", true);
    nghttp2_submit_headers(session_.nghttp2, NGHTTP2_FLAG_NONE, id_, nullptr, block.data(),
                           block.size(), nullptr);
  }
  if (session_.draining) OnDrain();
}

void Http2Stream::OnBody(std::string_view bytes, bool last_frame) {
  if (!Check(check_.OnBody(bytes.size()))) return;
  if (responder_active()) responder_->OnBody(bytes);
  if (last_frame) return;  // The stream needs no further window.
  withheld_ += bytes.size();
  if (unsent() + held_ < kStreamBacklogBytes) {
    nghttp2_session_consume_stream(session_.nghttp2, id_, std::exchange(withheld_, 0));
  }
}

void Http2Stream::OnBodyEnd() {
  request_ended_ = true;
  if (Check(check_.OnBodyEnd()) && responder_active()) responder_->OnBodyEnd();
}

void Http2Stream::OnRoom() {
  if (withheld_ > 0 && held_ < kStreamBacklogBytes) {
    nghttp2_session_consume_stream(session_.nghttp2, id_, std::exchange(withheld_, 0));
    session_.flush_later();
  }
  if (responder_active() && HasRoom()) responder_->OnRoom();
}

void Http2Stream::OnTimeout() {
  if (responder_active()) return responder_->OnTimeout();
  // A reset would make nghttp2 drop the end of the answer, if that is still in its queue.
  if (nghttp2_session_get_stream_local_close(session_.nghttp2, id_) == 0) {
    return MoveTimeout(Now() + kLateBodyTime);
  }
  Reset(NGHTTP2_NO_ERROR);
}

void Http2Stream::OnDrain() {
  if (responder_active()) responder_->OnDrain();
}

ssize_t Http2Stream::PlanFrame(std::size_t most, std::uint32_t& flags) {
  if (unsent() == 0 && !ended_) {
    deferred_ = true;
    return NGHTTP2_ERR_DEFERRED;
  }
  flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  if (unsent() > most) return static_cast<ssize_t>(most);
  if (ended_) {
    flags |= NGHTTP2_DATA_FLAG_EOF;
    HeaderBlock block;
    if (succeeded_) Add(block, "grpc-status", "0", true);
    for (const Header& header : headers_) Add(block, header.name, header.value, false);
    if (!block.empty()) {
      flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      nghttp2_submit_trailer(session_.nghttp2, id_, block.data(), block.size());
    }
    AwaitRestOfRequest();
  }
  return static_cast<ssize_t>(unsent());
}

void Http2Stream::SendFrame(Connection& connection, std::size_t size) {
  output_.ForEach(size, [&](const OutputBytes& bytes) {
    connection.Write(bytes);
    return true;
  });
  output_.Drop(size);
  session_.unsent -= size;
  if (output_.empty()) std::string().swap(output_.buffer());
  if (unsent() < kStreamRoomBytes / 2 && (std::exchange(wants_room_, false) || withheld_ > 0)) {
    session_.with_room.push_back(id_);
  }
}

void Http2Stream::Resume() {
  if (std::exchange(deferred_, false)) nghttp2_session_resume_data(session_.nghttp2, id_);
  session_.flush_later();
}

void Http2Stream::Reset(std::uint32_t code) {
  SetTimeout(kNever);
  ended_ = true;
  nghttp2_submit_rst_stream(session_.nghttp2, NGHTTP2_FLAG_NONE, id_, code);
  session_.flush_later();
}

// Gives the client time to finish its request. HTTP/2 allows a reset at once, but some clients then
// drop the answer.
void Http2Stream::AwaitRestOfRequest() {
  if (request_ended_ || timeout_ != kNever) return;
  MoveTimeout(Now() + kLateBodyTime);
}
}  // namespace holdfast::gateway
