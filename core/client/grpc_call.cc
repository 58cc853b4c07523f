#include "core/client/grpc_call.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/escaping.h>

#include <algorithm>
#include <utility>

#include "core/api/errors.h"
#include "core/api/grpc_frame.h"

namespace holdfast::client {
namespace {
// A larger message goes in parts if the call takes them. The first part must hold its header.
constexpr std::size_t kMaxWholeBytes = 1 << 20;
constexpr std::size_t kLeastFirstPart = 4096;
constexpr std::size_t kMaxPartBytes = 256 << 10;
constexpr std::size_t kMaxReservedBytes = 64 << 20;  // On the word of a prefix.
constexpr std::size_t kMaxSpareBytes = 64 << 10;
constexpr int kStepsPerTurn = 256;
constexpr Duration kMaxStall = 60s;

bool FitsInHeader(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }) &&
         !text.starts_with(' ') && !text.ends_with(' ');
}

void Pass(Call& call, std::string message) {
  constexpr std::size_t kWorthSharing = 4096;
  message.size() < kWorthSharing ? call.Send(message)
                                 : call.Send({}, SharedBytes(std::move(message)));
}
}  // namespace

GrpcCall::GrpcCall(Loop& loop, Owner& owner, std::uint64_t id, CallPtr call,
                   std::size_t max_unsent_bytes)
    : loop_(loop),
      owner_(owner),
      id_(id),
      call_(std::move(call)),
      shape_(InfoOf(call_->info().method).shape),
      max_unsent_bytes_(max_unsent_bytes) {}

void GrpcCall::Start() {
  const CallInfo& info = call_->info();
  const Credentials& caller = *info.credentials;
  absl::InlinedVector<Http2Client::Header, 6> headers{
      {"content-type", "application/grpc"}, {"te", "trailers"}, {"user-agent", "holdfast"}};
  std::string basic;
  if (!caller.token.empty()) {
    // No server issues such a token, so a stand-in earns the same refusal.
    headers.push_back(
        {"token", FitsInHeader(caller.token) ? std::string_view(caller.token) : "unprintable"});
  } else if (!caller.user.empty()) {
    basic = "Basic " + absl::Base64Escape(caller.user + ":" + caller.password);
    headers.push_back({"authorization", basic});
  }
  if (info.require_leader) headers.push_back({"hasleader", "true"});
  std::string max_stale;
  std::string min_revision;
  if (info.freshness.max_stale) {
    max_stale = std::to_string(info.freshness.max_stale->count()) + "us";
    headers.push_back({"holdfast-max-stale", max_stale});
  }
  if (info.freshness.min_revision > Revision()) {
    min_revision = std::to_string(Raw(info.freshness.min_revision));
    headers.push_back({"holdfast-min-revision", min_revision});
  }
  const Instant deadline = info.takes_parts ? kNever : info.deadline;
  const std::string timeout = deadline != kNever ? GrpcTimeout(deadline - Now()) : "";
  if (!timeout.empty()) headers.push_back({"grpc-timeout", timeout});

  const bool first = connection_ == nullptr;
  connection_ = owner_.Connect();
  may_redial_ = first && connection_->greeted() && shape_ != CallShape::kBothStream;
  connection_->Open(shared_from_this(), "POST", InfoOf(info.method).path, headers, deadline);
  if (shape_ != CallShape::kBothStream) Write(call_->request(), /*last=*/true);
}

void GrpcCall::Detach() {
  if (connection_ == nullptr) return;
  std::exchange(connection_, nullptr)->Cancel(*this);
  owner_.Forget(id_);
}

void GrpcCall::Write(std::string_view message, bool last) {
  const FramePrefix prefix = PrefixFor(message.size());
  connection_->Write(*this, {prefix.data(), prefix.size()}, message, last);
}

void GrpcCall::OnMessage(std::string_view message) {
  if (connection_ == nullptr) return;
  if (connection_->unsent() < max_unsent_bytes_) return Write(message, /*last=*/false);
  Finish(errors::kTooManyRequests.Because("the upstream is not reading its streams"));
}

void GrpcCall::OnHalfClose() {
  if (connection_ != nullptr) connection_->Write(*this, {}, {}, /*last=*/true);
}

bool GrpcCall::OnBody(std::string_view bytes) {
  if (!headers_.has_messages()) return true;
  input_ += bytes;
  AdvanceLater();
  return false;
}

void GrpcCall::OnEnd(const Status& status) {
  end_ = status.ok() ? headers_.status() : status;
  AdvanceLater();
}

void GrpcCall::AdvanceLater() {
  if (std::exchange(due_, true)) return;
  loop_.Defer([self = shared_from_this()] { self->Advance(); });
}

// Any callback may destroy the owner, which detaches this.
void GrpcCall::Advance() {
  due_ = false;
  std::string_view input = std::string_view(input_).substr(read_);
  bool starved = false;
  for (int steps = 0; connection_ != nullptr && !call_->done(); ++steps) {
    starved = input.empty();
    if (starved || ((shape_ != CallShape::kUnary || in_parts_) && !call_->HasRoom())) break;
    // A window full of small messages must not keep the loop to itself.
    if (steps == kStepsPerTurn) {
      due_ = true;
      loop_.Post([self = shared_from_this()] { self->Advance(); });
      break;
    }
    starved = missing_ == 0 && !BeginMessage(input);
    if (starved) break;
    ContinueMessage(input);
  }
  if (call_->done()) Detach();
  if (connection_ == nullptr) return;
  const std::size_t consumed = input_.size() - read_ - input.size();
  read_ += consumed;
  if (2 * read_ >= input_.size()) input_.erase(0, std::exchange(read_, 0));
  if (input_.empty() && missing_ == 0 && input_.capacity() > kMaxSpareBytes) input_.shrink_to_fit();
  connection_->Consume(*this, consumed);
  if (in_parts_ && shape_ == CallShape::kUnary && (starved || consumed > 0)) {
    connection_->SetDeadline(*this, starved ? kNever : Now() + kMaxStall);
  }
  // The rest of a unary answer that was cut off is of no use.
  if (end_ && (starved || (shape_ == CallShape::kUnary && !end_->ok()))) End();
}

bool GrpcCall::BeginMessage(std::string_view& input) {
  if (input.size() < kFramePrefixBytes) return false;
  if (input[0] != 0 || (answered_ && shape_ == CallShape::kUnary)) {
    Finish(Error(Code::kInternal, input[0] != 0 ? "the server compressed an answer unasked"
                                                : "the server sent a second answer"));
    return false;
  }
  const std::size_t size = MessageSizeOf(input);
  const bool in_parts = size > kMaxWholeBytes && call_->info().takes_parts;
  if (in_parts && input.size() < kFramePrefixBytes + kLeastFirstPart) return false;
  input.remove_prefix(kFramePrefixBytes);
  missing_ = size;
  answered_ = true;
  in_parts_ = in_parts;
  in_parts ? call_->Announce(size) : message_.reserve(std::min(size, kMaxReservedBytes));
  return true;
}

void GrpcCall::ContinueMessage(std::string_view& input) {
  const std::string_view part = input.substr(0, std::min(missing_, kMaxPartBytes));
  input.remove_prefix(part.size());
  missing_ -= part.size();
  if (in_parts_) return Pass(*call_, std::string(part));
  message_ += part;
  if (missing_ == 0 && shape_ != CallShape::kUnary) Pass(*call_, std::exchange(message_, {}));
}

void GrpcCall::End() {
  const Status status = std::exchange(end_, std::nullopt).value_or(Status());
  // The server may have closed a connection that was idle, or be sending its clients elsewhere.
  const bool unsent = !status.ok() && status.error() == errors::kNotSent;
  if (unsent && may_redial_ && !answered_ && !connection_->usable()) return Start();
  if (!status.ok()) return Finish(status);
  if (missing_ > 0 || read_ < input_.size() || (shape_ == CallShape::kUnary && !answered_)) {
    return Finish(Error(Code::kInternal, "the answer is missing or cut off"));
  }
  Detach();
  call_->set_staleness(headers_.staleness());
  if (shape_ == CallShape::kUnary && !in_parts_) Pass(*call_, std::move(message_));
  call_->Finish({});
}

void GrpcCall::Finish(const Status& status) {
  Detach();
  call_->Finish(status);
}
}  // namespace holdfast::client
