#include "gateway/long_call_queue.h"

#include <algorithm>
#include <array>
#include <utility>

#include "gateway/common/backend.h"

namespace holdfast::gateway {
bool IsLongCall(const RequestHead& request) {
  const std::string_view path = request.path();
  if (path.starts_with("/v1/")) {
    const std::string_view query = request.query();
    const bool waits = query.starts_with("after=") || query.find("&after=") != query.npos;
    return path.starts_with("/v1/watch/") || (path.starts_with("/v1/kv/") && waits) ||
           (path.starts_with("/v1/locks/") && request.method() == "POST");
  }
  if (path.starts_with("/v2/")) return request.query().find("wait=true") != std::string_view::npos;
  using enum Method;
  return std::ranges::any_of(std::array{kWatch, kLock, kCampaign, kObserve}, [&](Method method) {
    const MethodInfo& info = InfoOf(method);
    return path == info.path || path.ends_with(info.json_route);
  });
}

// Keeps the request's body until the call starts, and then passes everything on.
class LongCallQueue::Waiter final : public Responder {
 public:
  Waiter(LongCallQueue& queue, Exchange& exchange, Start start)
      : queue_(queue),
        place_(queue.waiters_.insert(queue.waiters_.end(), this)),
        exchange_(exchange),
        start_(std::move(start)) {}
  ~Waiter() override {
    if (start_) queue_.waiters_.erase(place_);
  }

  // Starts the call if it still waits. Returns whether it is open.
  bool Started() {
    if (start_) {
      queue_.waiters_.erase(place_);
      responder_ = std::exchange(start_, nullptr)();
      if (!body_.empty() && open()) responder_->OnBody(std::exchange(body_, {}));
      if (body_ended_ && open()) responder_->OnBodyEnd();
    }
    return open();
  }

 private:
  [[nodiscard]] bool open() const { return responder_ && !exchange_.ended(); }

  void OnBody(std::string_view bytes) override {
    if (start_ && body_.size() + bytes.size() <= kSmallRequestBytes) {
      body_ += bytes;
    } else if (Started()) {
      responder_->OnBody(bytes);
    }
  }
  void OnBodyEnd() override {
    body_ended_ = true;
    if (open()) responder_->OnBodyEnd();
  }
  void OnRoom() override {
    if (open()) responder_->OnRoom();
  }
  void OnTimeout() override {
    if (open()) responder_->OnTimeout();
  }
  void OnDrain() override {
    if (Started()) responder_->OnDrain();
  }

  LongCallQueue& queue_;
  std::list<Waiter*>::iterator place_;
  Exchange& exchange_;
  Start start_;  // Null once it has been called.
  std::string body_;
  bool body_ended_ = false;
  std::unique_ptr<Responder> responder_;
};

std::unique_ptr<Responder> LongCallQueue::Add(Exchange& exchange, Start start) {
  ScheduleTurn();
  if (++arrived_ <= kStartsPerTurn && waiters_.empty()) return start();
  return std::make_unique<Waiter>(*this, exchange, std::move(start));
}

void LongCallQueue::ScheduleTurn() {
  if (std::exchange(scheduled_, true)) return;
  loop_.Post([this, alive = std::weak_ptr(alive_)] {
    if (!alive.expired()) Turn();
  });
}

void LongCallQueue::Turn() {
  scheduled_ = false;
  // While they pour in, more are likely to be unread.
  std::size_t starts = std::exchange(arrived_, 0) > kStartsPerTurn ? 1 : kStartsPerTurn;
  for (; starts > 0 && !waiters_.empty(); --starts) waiters_.front()->Started();
  if (!waiters_.empty()) ScheduleTurn();
}
}  // namespace holdfast::gateway
