#include "proxy/keep_alive.h"

#include <list>

#include "core/api/errors.h"
#include "core/feed/local_call.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxQueued = 65536;
constexpr std::size_t kMaxForwarded = 1024;
constexpr std::size_t kMaxRenewalBytes = 1024;

class Renewals final : public CallListener, public std::enable_shared_from_this<Renewals> {
 public:
  Renewals(CallPtr call, std::function<void(CallPtr)> forward)
      : call_(std::move(call)), forward_(std::move(forward)) {}
  ~Renewals() override {
    for (const auto& renewal : forwarded_) renewal->Cancel();
  }

  void OnMessage(std::string_view message) override {
    if (message.size() > kMaxRenewalBytes) return call_->Finish(errors::kRequestTooLarge);
    if (queued_.size() >= kMaxQueued) {
      return call_->Finish(errors::kTooManyRequests.Because("too many renewals on one stream"));
    }
    queued_.emplace_back(message);
    Advance();
  }
  void OnHalfClose() override {
    closed_ = true;
    Advance();
  }
  void OnRoom() override { Advance(); }

 private:
  void Advance() {
    while (!forwarded_.empty() && forwarded_.front()->done() && call_->HasRoom()) {
      const auto renewal = std::move(forwarded_.front());
      forwarded_.pop_front();
      if (!renewal->status().ok()) return call_->Finish(renewal->status());
      call_->Send(renewal->answer());
    }
    for (; !queued_.empty() && forwarded_.size() < kMaxForwarded; queued_.pop_front()) {
      forwarded_.push_back(std::make_shared<feed::Query>(
          feed::InfoFor(Method::kLeaseKeepAlive, call_->info().credentials),
          std::move(queued_.front()), [weak = weak_from_this()] {
            if (const auto self = weak.lock()) self->Advance();
          }));
      forward_(forwarded_.back());
    }
    if (closed_ && forwarded_.empty()) call_->Finish({});
  }

  CallPtr call_;
  std::function<void(CallPtr)> forward_;
  std::list<std::string> queued_;
  std::list<std::shared_ptr<feed::Query>> forwarded_;
  bool closed_ = false;
};
}  // namespace

void ServeKeepAlive(const CallPtr& call, std::function<void(CallPtr)> forward) {
  call->Listen(std::make_shared<Renewals>(call, std::move(forward)));
}
}  // namespace holdfast::proxy
