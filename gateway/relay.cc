#include "gateway/relay.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/http/share.h"
#include "gateway/metrics.h"
#include "gateway/recipes/recipes.h"

namespace holdfast::gateway {
namespace {
using enum Method;

constexpr std::size_t kSmallRequestBytes = 4096;  // Always taken, as in RequestBuffer.

// Whether it could stay open for ever.
bool Waits(const Target& target) {
  if (target.method == kRangeStream || target.method == kSnapshot) return false;
  return target.shape != CallShape::kUnary || target.method == kLock || target.method == kCampaign;
}

// Whether it takes longer the more there is in the store.
bool IsLong(const Target& target) {
  return target.shape != CallShape::kUnary || target.method == kCompact || target.method == kHash ||
         target.method == kHashKV || target.method == kDefragment || target.method == kTenantRemove;
}

// etcd's Lock and Election keep the words of an error and lose its code. The codes that tell a
// client to retry or to log in again are worth more than that likeness.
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
  switch (text.back()) {
    case 'H':
      return *count * Duration(1h);
    case 'M':
      return *count * Duration(1min);
    case 'S':
      return *count * Duration(1s);
    case 'm':
      return *count * Duration(1ms);
    case 'u':
      return Duration(*count);
    case 'n':
      return std::chrono::ceil<Duration>(std::chrono::nanoseconds(*count));
    default:
      return std::nullopt;
  }
}

CallInfo CallerOf(Exchange& exchange) {
  CallInfo info;
  info.credentials = exchange.credentials();
  info.require_leader = exchange.request()[Field::kHasLeader] == "true";
  return info;
}

// The Service may keep it longer than the Relay lives, but it is done by then.
class Relay::RelayedCall final : public Call {
 public:
  RelayedCall(Relay& relay, CallInfo info, std::string request)
      : Call(std::move(info), std::move(request)), relay_(relay) {}
  [[nodiscard]] bool HasRoom() const override { return !done() && relay_.exchange_.HasRoom(); }

 private:
  void DoSend(std::string_view message) override {
    // A read can be refused in plain words. The connection would have to reset it.
    if (message.size() > kAssuredUnreadBytes && info().method == kRange && !announced_ &&
        Share::Total(Share::Pool::kUnreadAnswers) > relay_.backend_.options.max_unsent_bytes) {
      return relay_.End(
          errors::kTooManyRequests.Because("too many large answers are waiting to be read"));
    }
    relay_.CountAnswer(message.size());
    relay_.SendAnswer(message);
  }
  void DoAnnounce(std::size_t size) override {
    announced_ = true;
    // The rest goes at the client's pace, and the member drops one that stops reading.
    if (relay_.default_timeout_) relay_.exchange_.SetAlarm(relay_.deadline_ = kNever);
    relay_.Announce(size);
  }
  void DoFinish(const Status& status) override { relay_.End(status); }
  void DoEvict() override { relay_.exchange_.Evict(); }

  Relay& relay_;
  bool announced_ = false;
};

Relay::~Relay() {
  Uncharge();
  if (!ended_) Count(Code::kCancelled);
  if (call_) call_->Cancel();
}

void Relay::Start(std::optional<Duration> default_timeout) {
  if (target_.method) ++backend_.counters.calls[static_cast<std::size_t>(*target_.method)].started;
  const Request& request = exchange_.request();
  const Instant now = started_ = Now();
  if (request.Has(Field::kGrpcTimeout)) {
    const auto timeout = ParseGrpcTimeout(request[Field::kGrpcTimeout]);
    if (!timeout) {
      return Fail(
          {Code::kInternal, "malformed grpc-timeout " + Quoted(request[Field::kGrpcTimeout])});
    }
    deadline_ = now + *timeout;
  } else if (!Waits(target_) && !IsLong(target_)) {
    default_timeout_ = default_timeout;
  }
  if (!IsUtf8(request[Field::kClientApiVersion])) return Fail(errors::kInvalidClientVersion);
  if (target_.shape == CallShape::kBothStream) return Serve({});
  exchange_.SetAlarm(std::min(deadline_, now + backend_.options.body_timeout));
}

// A request that has begun takes shared memory, which an open stream could otherwise keep for ever.
void Relay::OnPartOfRequest() {
  if (ended_ || target_.shape != CallShape::kBothStream || std::exchange(mid_request_, true))
    return;
  exchange_.SetAlarm(std::min(deadline_, Now() + backend_.options.body_timeout));
}

void Relay::OnRequest(std::string message) {
  if (ended_) return;
  backend_.counters.received_bytes += message.size();
  if (target_.method) ++backend_.counters.calls[static_cast<std::size_t>(*target_.method)].received;
  if (std::exchange(mid_request_, false)) exchange_.SetAlarm(deadline_);
  if (target_.shape == CallShape::kBothStream) return call_->Deliver(message);
  if (request_) return Fail({Code::kInternal, "this call takes one request, and got several"});
  // It still counts once it is whole, and at its full size if it came compressed.
  if (message.size() > kSmallRequestBytes) {
    std::size_t& total = backend_.counters.buffered_bytes;
    if (total + message.size() > backend_.options.max_buffered_bytes) {
      return Fail(errors::kTooManyRequests.Because("too many large requests are open at once"));
    }
    total += charged_ = message.size();
  }
  request_ = std::move(message);
}

void Relay::Uncharge() { backend_.counters.buffered_bytes -= std::exchange(charged_, 0); }

void Relay::OnRequestsEnd() {
  if (ended_) return;
  requests_ended_ = true;
  if (target_.shape == CallShape::kBothStream) return call_->HalfClose();
  if (!request_) return Fail({Code::kInternal, "this call takes one request, and got none"});
  Serve(std::move(*request_));
}

void Relay::Serve(std::string request) {
  if (Waits(target_)) Uncharge();  // Or a queue for a lock could keep all large requests out.
  if (default_timeout_) deadline_ = Now() + *default_timeout_;
  exchange_.SetAlarm(deadline_);
  CallInfo info = CallerOf(exchange_);
  info.method = target_.method.value_or(kHealth);
  info.deadline = deadline_;
  info.takes_parts = takes_parts_;
  call_ = std::make_shared<RelayedCall>(*this, std::move(info), std::move(request));
  target_.service->Serve(call_);
}

void Relay::OnRoom() {
  if (call_) call_->NotifyRoom();
}

void Relay::OnAlarm() {
  Fail(Now() < deadline_ ? BodyTooSlow()
                         : Error(Code::kDeadlineExceeded, "context deadline exceeded"));
}

void Relay::OnDrain() {
  const bool last_renewals = requests_ended_ && target_.method == kLeaseKeepAlive;
  if (Waits(target_) && !last_renewals) Fail(errors::kStopped);
}

void Relay::Fail(const Error& error) {
  if (call_) call_->Cancel();
  End(error);
}

void Relay::End(const Status& status) {
  if (std::exchange(ended_, true)) return;
  Uncharge();
  request_.reset();
  Count(status.ok() ? Code::kOk : status.error().code);
  if (!status.ok() && target_.method && IsRecipe(*target_.method) &&
      LosesCode(status.error().code)) {
    return SendStatus(Error(Code::kUnknown, status.error().message, status.error().detail));
  }
  SendStatus(status);
}

void Relay::Count(Code code) {
  if (!target_.method) return;
  Counters::Calls& calls = backend_.counters.calls[static_cast<std::size_t>(*target_.method)];
  if (const auto index = static_cast<std::size_t>(code); index < calls.by_code.size())
    ++calls.by_code[index];
  if (target_.shape != CallShape::kUnary || started_ == Instant()) return;
  if (code == Code::kOk) ++calls.sent;
  const Duration took = Now() - started_;
  calls.microseconds += static_cast<std::uint64_t>(took.count());
  std::size_t bucket = 0;
  while (bucket < kCallTimeBounds.size() && took > kCallTimeBounds[bucket]) ++bucket;
  ++calls.by_time[bucket];
}

// A unary call's one answer may come in parts, so that is counted at its end.
void Relay::CountAnswer(std::size_t bytes) {
  backend_.counters.sent_bytes += bytes;
  if (target_.method && target_.shape != CallShape::kUnary)
    ++backend_.counters.calls[static_cast<std::size_t>(*target_.method)].sent;
}

Duration Relay::staleness() const { return call_ ? call_->staleness() : Duration(); }
}  // namespace holdfast::gateway
