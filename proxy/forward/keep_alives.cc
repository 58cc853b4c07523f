#include "proxy/forward/keep_alives.h"

#include <list>
#include <optional>
#include <string>

#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/lease_ttl.h"
#include "core/api/wire_scan.h"

namespace holdfast::proxy {
namespace {
// The answer to a grant has the same fields, under the same numbers.
using etcdserverpb::LeaseKeepAliveResponse;

constexpr std::size_t kMaxQueued = 65536;
constexpr std::size_t kMaxForwarded = 1024;
constexpr std::size_t kMaxRenewalBytes = 1024;
}  // namespace

class KeepAlives::Stream final : public CallListener, public std::enable_shared_from_this<Stream> {
 public:
  Stream(KeepAlives& owner, CallPtr call)
      : owner_(owner), owner_alive_(owner.alive_), call_(std::move(call)) {}
  ~Stream() override {
    for (const Renewal& renewal : forwarded_) renewal.call->Cancel();
  }

  void OnMessage(std::string_view message) override {
    if (message.size() > kMaxRenewalBytes) return call_->Finish(errors::kRequestTooLarge);
    if (queued_.size() >= kMaxQueued) {
      return call_->Finish(errors::kTooManyRequests.Because("too many renewals on one stream"));
    }
    queued_.emplace_back(message);
    Schedule();
  }
  void OnHalfClose() override {
    closed_ = true;
    Schedule();
  }
  void OnRoom() override { Schedule(); }

  void ForwardGrant() {
    closed_ = true;
    Forward(forwarded_.emplace_back(), call_->info(), call_->request());
  }

  void Run() {
    scheduled_ = false;
    while (!forwarded_.empty() && forwarded_.front().call->done() && call_->HasRoom()) {
      const Renewal& renewal = forwarded_.front();
      if (const Status status = Outcome(renewal); !status.ok()) return call_->Finish(status);
      if (const std::optional<std::int64_t> ttl = TtlToState(renewal)) {
        Answer(renewal, *ttl);
        forwarded_.pop_front();
      } else {
        RepeatLate();
      }
    }
    for (; !queued_.empty() && forwarded_.size() < kMaxForwarded; queued_.pop_front()) {
      Forward(forwarded_.emplace_back(), RenewalInfo(), std::move(queued_.front()));
    }
    if (closed_ && forwarded_.empty()) call_->Finish({});
  }

 private:
  struct Renewal {
    std::shared_ptr<UnaryCall> call;
    Instant sent;
    bool repeated = false;
  };

  static std::int64_t TtlIn(const Renewal& renewal) {
    return static_cast<std::int64_t>(
        wire::FindNumber(renewal.call->answer(), LeaseKeepAliveResponse::kTTLFieldNumber));
  }

  [[nodiscard]] CallInfo RenewalInfo() const {
    return InfoFor(Method::kLeaseKeepAlive, call_->info().credentials);
  }

  [[nodiscard]] std::optional<std::int64_t> TtlToState(const Renewal& renewal) const {
    return TtlToAnswer(TtlIn(renewal), owner_.env_.now() - renewal.sent, renewal.repeated);
  }

  // A grant that is being renewed has been applied, so its error must not say that it was refused.
  [[nodiscard]] Status Outcome(const Renewal& renewal) const {
    if (call_->info().method == Method::kLeaseGrant && renewal.repeated && TtlIn(renewal) <= 0) {
      return errors::kTimedOut.Because("the lease was granted too late, and could not be renewed");
    }
    return renewal.call->status();
  }

  void Answer(const Renewal& renewal, std::int64_t ttl) {
    if (ttl == TtlIn(renewal)) return call_->Send(renewal.call->answer());
    LeaseKeepAliveResponse shortened;
    static_cast<void>(shortened.ParseFromString(renewal.call->answer()));
    shortened.set_ttl(ttl);
    call_->Send(shortened.SerializeAsString());
  }

  // All go at once, as each would otherwise wait for a round trip of every one before it.
  void RepeatLate() {
    for (Renewal& renewal : forwarded_) {
      if (!renewal.call->done() || TtlToState(renewal)) continue;
      std::string request;
      wire::AppendNumber(
          request, etcdserverpb::LeaseKeepAliveRequest::kIDFieldNumber,
          wire::FindNumber(renewal.call->answer(), LeaseKeepAliveResponse::kIDFieldNumber));
      renewal.repeated = true;
      Forward(renewal, RenewalInfo(), std::move(request));
    }
  }

  void Forward(Renewal& renewal, CallInfo info, std::string request) {
    renewal.sent = owner_.env_.now();
    renewal.call =
        std::make_shared<UnaryCall>(std::move(info), std::move(request), [this] { Schedule(); });
    if (renewal.call->info().method == Method::kLeaseGrant) owner_.env_.meter->Begin(*renewal.call);
    owner_.forwarder_.Forward(renewal.call);
  }

  void Schedule() {
    if (owner_alive_.expired() || std::exchange(scheduled_, true)) return;
    owner_.runnable_.push_back(weak_from_this());
    owner_.env_.wake();
  }

  KeepAlives& owner_;
  std::weak_ptr<const void> owner_alive_;
  CallPtr call_;
  std::list<std::string> queued_;
  std::list<Renewal> forwarded_;
  bool closed_ = false;
  bool scheduled_ = false;
};

void KeepAlives::Serve(const CallPtr& call) {
  const auto stream = std::make_shared<Stream>(*this, call);
  call->Listen(stream);
  if (call->info().method == Method::kLeaseGrant) stream->ForwardGrant();
}

void KeepAlives::Turn() {
  for (const std::weak_ptr<Stream>& weak : std::exchange(runnable_, {})) {
    if (const auto stream = weak.lock()) stream->Run();
  }
}
}  // namespace holdfast::proxy
