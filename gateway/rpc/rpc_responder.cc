#include "gateway/rpc/rpc_responder.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/http/memory_charge.h"
#include "gateway/rpc/freshness.h"
#include "gateway/rpc/service_client.h"

namespace holdfast::gateway {
namespace {
CallDuration DurationOf(const RpcTarget& target) {
  if (target.info != nullptr) return target.info->duration;
  return target.shape == CallShape::kUnary ? CallDuration::kShort : CallDuration::kUnbounded;
}

// etcd's Lock and Election return an error's message with the code Unknown. We do the same, except
// for the codes that tell a client to retry or to log in again.
bool LosesCode(Code code) {
  return code == Code::kInvalidArgument || code == Code::kNotFound ||
         code == Code::kPermissionDenied || code == Code::kFailedPrecondition;
}
}  // namespace

std::optional<Duration> ParseGrpcTimeout(std::string_view text) {
  constexpr std::size_t kMaxDigits = 8;
  if (text.empty() || text.size() > kMaxDigits + 1) return std::nullopt;
  const auto count = ParseInteger<std::uint32_t>(text.substr(0, text.size() - 1));
  if (!count) return std::nullopt;
  static constexpr std::pair<char, Duration> kUnits[] = {
      {'H', 1h}, {'M', 1min}, {'S', 1s}, {'m', 1ms}, {'u', 1us}};
  for (const auto& [letter, unit] : kUnits) {
    if (text.back() == letter) return *count * unit;
  }
  if (text.back() != 'n') return std::nullopt;
  return std::chrono::ceil<Duration>(std::chrono::nanoseconds(*count));
}

// The Service may hold this call after its responder is destroyed. The call is done by then, so it
// does not use the responder again.
class RpcResponder::ClientCall final : public Call {
 public:
  ClientCall(RpcResponder& responder, CallInfo info, std::string request)
      : Call(std::move(info), std::move(request)), responder_(responder) {}
  [[nodiscard]] bool HasRoom() const override { return !done() && responder_.HasRoom(); }

 private:
  void DoSend(std::string_view message) override { DoSendShared(message, {}); }
  void DoSendShared(std::string_view head, const SharedBytes& tail) override {
    const std::size_t size = head.size() + tail.size();
    // A Range changes nothing, so it can still be refused with a clear error. If it were passed on,
    // the connection would have to reset the stream.
    if (size > kAssuredUnreadBytes && info().method == Method::kRange && !announced_ &&
        MemoryCharge::Total(MemoryCharge::Pool::kUnreadAnswers) >
            responder_.backend_.options.max_unsent_bytes) {
      return responder_.End(
          errors::kTooManyRequests.Because("too many large answers are waiting to be read"));
    }
    responder_.CountAnswer(size);
    responder_.SendAnswer(head, tail);
  }
  void DoAnnounce(std::size_t size) override {
    announced_ = true;
    // The default timeout ends here: the parts go at the client's pace, and the member drops a
    // client that stops reading.
    if (responder_.default_timeout_) responder_.exchange_.SetTimeout(responder_.deadline_ = kNever);
    responder_.Announce(size);
  }
  void DoFinish(const Status& status) override { responder_.End(status); }
  void DoEvict() override { responder_.exchange_.Evict(); }

  RpcResponder& responder_;
  bool announced_ = false;
};

RpcResponder::RpcResponder(const Backend& backend, Exchange& exchange, const RpcTarget& target)
    : backend_(backend),
      exchange_(exchange),
      target_(target),
      counters_(target.info == nullptr
                    ? nullptr
                    : &backend.counters.calls[static_cast<std::size_t>(target.info->method)]) {}

RpcResponder::~RpcResponder() {
  Uncharge();
  if (!ended_) Count(Code::kCancelled);
  if (call_) call_->Cancel();
}

void RpcResponder::Start(std::optional<Duration> default_timeout) {
  if (counters_ != nullptr) ++counters_->started;
  const RequestHead& request = exchange_.request();
  if (request.Has(Field::kGrpcTimeout)) {
    const auto timeout = ParseGrpcTimeout(request[Field::kGrpcTimeout]);
    if (!timeout) {
      return Fail(
          {Code::kInternal, "malformed grpc-timeout " + Quoted(request[Field::kGrpcTimeout])});
    }
    deadline_ = started_ + *timeout;
  } else if (DurationOf(target_) == CallDuration::kShort) {
    default_timeout_ = default_timeout;
  }
  if (!IsUtf8(request[Field::kClientApiVersion])) return Fail(errors::kInvalidClientVersion);
  if (target_.shape == CallShape::kBothStream) return Serve({});
  exchange_.SetTimeout(std::min(deadline_, started_ + backend_.options.body_timeout));
}

// A partial message holds shared memory, which an open stream could otherwise keep for ever.
void RpcResponder::OnPartOfRequest() {
  if (ended_ || target_.shape != CallShape::kBothStream || std::exchange(mid_request_, true))
    return;
  exchange_.SetTimeout(std::min(deadline_, Now() + backend_.options.body_timeout));
}

void RpcResponder::OnRequest(std::string message) {
  if (ended_) return;
  backend_.counters.received_bytes += message.size();
  if (counters_ != nullptr) ++counters_->received;
  if (std::exchange(mid_request_, false)) exchange_.SetTimeout(deadline_);
  if (target_.shape == CallShape::kBothStream) return call_->Deliver(message);
  if (request_) return Fail({Code::kInternal, "this call takes one request, and got several"});
  // A whole request stays counted until it is answered, at its decompressed size.
  if (message.size() > kSmallRequestBytes) {
    std::size_t& total = backend_.counters.buffered_bytes;
    if (total + message.size() > backend_.options.max_buffered_bytes) {
      return Fail(errors::kTooManyRequests.Because("too many large requests are open at once"));
    }
    total += charged_ = message.size();
  }
  request_ = std::move(message);
}

void RpcResponder::Uncharge() { backend_.counters.buffered_bytes -= std::exchange(charged_, 0); }

void RpcResponder::OnRequestsEnd() {
  if (ended_) return;
  requests_ended_ = true;
  if (target_.shape == CallShape::kBothStream) return call_->HalfClose();
  if (!request_) return Fail({Code::kInternal, "this call takes one request, and got none"});
  Serve(std::move(*request_));
}

void RpcResponder::Serve(std::string request) {
  // Otherwise the waiters for a lock could keep all large requests out.
  if (DurationOf(target_) == CallDuration::kUnbounded) Uncharge();
  if (default_timeout_) deadline_ = Now() + *default_timeout_;
  exchange_.SetTimeout(deadline_);
  CallInfo info = CallerOf(exchange_);
  info.method = target_.info != nullptr ? target_.info->method : Method::kHealth;
  info.deadline = deadline_;
  info.takes_parts = true;
  if (info.method == Method::kRange || info.method == Method::kRangeStream ||
      info.method == Method::kTxn) {
    const Status read = ReadFreshness(exchange_.request(), info.freshness);
    if (!read.ok()) return Fail(read.error());
    if (info.freshness.given()) MakeLinearizable(info.method, request);
  }
  call_ = std::make_shared<ClientCall>(*this, std::move(info), std::move(request));
  target_.info != nullptr ? backend_.service.Serve(call_) : target_.serve(backend_, call_);
}

void RpcResponder::NotifyRoom() {
  if (call_) call_->NotifyRoom();
}

void RpcResponder::OnTimeout() {
  Fail(Now() < deadline_ ? BodyTooSlow()
                         : Error(Code::kDeadlineExceeded, "context deadline exceeded"));
}

void RpcResponder::OnDrain() {
  const bool last_renewals = requests_ended_ && target_.info == &InfoOf(Method::kLeaseKeepAlive);
  if (DurationOf(target_) == CallDuration::kUnbounded && !last_renewals) Fail(errors::kStopped);
}

void RpcResponder::Fail(const Error& error) {
  if (call_) call_->Cancel();
  End(error);
}

void RpcResponder::End(const Status& status) {
  if (std::exchange(ended_, true)) return;
  Uncharge();
  request_.reset();
  Count(status.ok() ? Code::kOk : status.error().code);
  if (!status.ok() && target_.info != nullptr && IsLockOrElection(target_.info->method) &&
      LosesCode(status.error().code)) {
    return SendStatus(Error(Code::kUnknown, status.error().message, status.error().detail));
  }
  SendStatus(status);
}

void RpcResponder::Count(Code code) {
  if (counters_ == nullptr) return;
  Counters::Calls& calls = *counters_;
  if (const auto index = static_cast<std::size_t>(code); index < calls.by_code.size())
    ++calls.by_code[index];
  if (target_.shape != CallShape::kUnary) return;
  if (code == Code::kOk) ++calls.sent;
  const Duration took = Now() - started_;
  calls.microseconds += static_cast<std::uint64_t>(took.count());
  std::size_t bucket = 0;
  while (bucket < kCallTimeBounds.size() && took > kCallTimeBounds[bucket]) ++bucket;
  ++calls.by_time[bucket];
}

// A unary call's one answer may come in parts, so that is counted at its end.
void RpcResponder::CountAnswer(std::size_t bytes) {
  backend_.counters.sent_bytes += bytes;
  if (counters_ != nullptr && target_.shape != CallShape::kUnary) ++counters_->sent;
}

Duration RpcResponder::staleness() const { return call_ ? call_->staleness() : Duration(); }
}  // namespace holdfast::gateway
