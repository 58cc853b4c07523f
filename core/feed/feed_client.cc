#include "core/feed/feed_client.h"

#include "core/api/parse.h"

namespace holdfast::feed {
namespace {
// With one request of the largest size on top, this is still below the upstream's limit.
constexpr std::size_t kUpMessageBytes = 256 << 10;
constexpr std::size_t kItemBytes = 48;  // Ids and framing.
constexpr Duration kBusyPing = 100ms;
constexpr Duration kIdlePing = 1s;
// A ping waits behind what was sent before it. This allows for a link of a megabyte a second.
constexpr Duration kTimePerByte = 1us;
}  // namespace

FeedClient::FeedClient(Service& upstream, std::shared_ptr<const Credentials> credentials,
                       const holdfastpb::FeedHello& hello, Traffic& traffic,
                       std::function<void()> wake)
    : traffic_(traffic) {
  const auto arrive = [this, wake](std::string_view message) {
    traffic_.received += message.size();
    inbox_.emplace_back(message);
    wake();
  };
  const auto end = [this, wake = std::move(wake)](const Status& status) {
    ended_ = status.ok() ? Error(Code::kUnavailable, "holdfast: the feed ended") : status.error();
    wake();
  };
  call_ = std::make_shared<LocalCall>(InfoFor(Method::kFeed, std::move(credentials)), "",
                                      LocalCall::Handlers{arrive, end});
  upstream.Serve(call_);
  *Out(0).mutable_hello() = hello;
}

FeedClient::~FeedClient() { call_->Cancel(); }

holdfastpb::FeedUp& FeedClient::Out(std::size_t bytes) {
  if (out_bytes_ >= kUpMessageBytes) {
    out_.set_more(!open_);
    Send();
  }
  out_bytes_ += bytes + kItemBytes;
  return out_;
}

void FeedClient::Send() {
  const std::string message = out_.SerializeAsString();
  out_.Clear();
  out_bytes_ = 0;
  sent_unanswered_ += message.size();
  traffic_.sent += message.size();
  call_->Deliver(message);
}

Instant FeedClient::Flush(Instant now, bool busy) {
  if (!std::exchange(busy_, busy) && busy) quiet_since_ = now;
  const Instant ping_at = quiet_since_ + (busy ? kBusyPing : kIdlePing);
  const bool asks = awaiting_since_ == kNever && (!open_ || now >= ping_at);
  if (asks && open_) Out(0).set_ping(true);
  if (out_bytes_ > 0) Send();
  if (asks) awaiting_since_ = now + kTimePerByte * static_cast<std::int64_t>(sent_unanswered_);
  return awaiting_since_ == kNever ? ping_at : kNever;
}

bool FeedClient::Next(Instant now, holdfastpb::FeedDown& down) {
  if (inbox_.empty()) return false;
  const Status status = ParseMessage(inbox_.front(), down);
  inbox_.pop_front();
  if (!status.ok()) {
    ended_ = status.error();
    inbox_.clear();
    call_->Cancel();
    return false;
  }
  open_ = true;
  quiet_since_ = now;
  awaiting_since_ = kNever;
  sent_unanswered_ = 0;
  return true;
}
}  // namespace holdfast::feed
