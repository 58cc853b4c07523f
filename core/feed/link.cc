#include "core/feed/link.h"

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

Link::Link(Service& upstream, std::shared_ptr<const Credentials> credentials,
           const holdfastpb::FeedHello& hello, std::function<void()> wake) {
  const auto arrive = [this, wake](std::string_view message) {
    bytes_received_ += message.size();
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

Link::~Link() { call_->Cancel(); }

holdfastpb::FeedUp& Link::Out(std::size_t bytes) {
  if (out_bytes_ >= kUpMessageBytes) {
    out_.set_more(!open_);
    Send();
  }
  out_bytes_ += bytes + kItemBytes;
  return out_;
}

void Link::Send() {
  const std::string message = out_.SerializeAsString();
  out_.Clear();
  out_bytes_ = 0;
  sent_unheard_ += message.size();
  bytes_sent_ += message.size();
  call_->Deliver(message);
}

Instant Link::Flush(Instant now, bool busy) {
  if (!std::exchange(busy_, busy) && busy) quiet_since_ = now;
  const Instant ping_at = quiet_since_ + (busy ? kBusyPing : kIdlePing);
  const bool asks = owed_since_ == kNever && (!open_ || now >= ping_at);
  if (asks && open_) Out(0).set_ping(true);
  if (out_bytes_ > 0) Send();
  if (asks) owed_since_ = now + kTimePerByte * static_cast<std::int64_t>(sent_unheard_);
  return owed_since_ == kNever ? ping_at : kNever;
}

bool Link::Next(Instant now, holdfastpb::FeedDown& down) {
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
  owed_since_ = kNever;
  sent_unheard_ = 0;
  return true;
}
}  // namespace holdfast::feed
