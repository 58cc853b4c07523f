#include "core/runtime/peer_link.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/bytes.h"

namespace holdfast {
namespace {
constexpr Duration kDialTimeout = 4s;
constexpr Duration kMaxPause = 200ms;
constexpr Duration kSettledAfter = 2s;
}  // namespace

OutboundLink::OutboundLink(LinkEnv& env, std::string text, Url url)
    : env_(env),
      text_(std::move(text)),
      url_(std::move(url)),
      timer_(env.loop, [this] { OnTimer(); }) {}

void OutboundLink::Send(const OutputQueue& frame) {
  used_ = true;
  std::string length;
  AppendFixed(length, static_cast<std::uint32_t>(frame.size()));
  if (open_) {
    if (connection_->unsent() > kMaxUnsentBytes) return;
    connection_->Write(length);
    frame.ForEach(frame.size(), [this](const OutputBytes& bytes) {
      connection_->Write(bytes);
      return true;
    });
    return;
  }
  if (waiting_.size() < kMaxWaitingBytes) waiting_.append(length).append(frame.Joined());
  if (!connection_ && !pausing_) Connect();
}

void OutboundLink::Connect() {
  pausing_ = open_ = false;
  timer_.Set(Now() + kDialTimeout);
  connection_ = Dial(env_.loop, url_);
  connection_->Start(*this, url_.tls ? env_.ciphers.dial(url_.host) : nullptr);
}

void OutboundLink::OnTimer() {
  if (pausing_) return Connect();
  OnClosed({Code::kDeadlineExceeded, "no answer within 4 s"});
}

void OutboundLink::OnOpen() {
  open_ = true;
  opened_ = Now();
  timer_.Set(kNever);
  connection_->Write(kPeerGreeting);
  connection_->Write(std::exchange(waiting_, {}));
}

void OutboundLink::OnData(std::string_view bytes) {
  OnClosed({Code::kFailedPrecondition, "it does not take our messages, and answers " +
                                           Quoted(bytes.substr(0, bytes.find_first_of("\r\n")))});
}

void OutboundLink::OnClosed(const Error& why) {
  // A dying process can still accept a dial or two, so the first few follow each other quickly.
  if (std::exchange(open_, false) && Now() - opened_ > kMaxPause) pause_ = {};
  if (why.code == Code::kNotFound) {
    env_.on_refused(text_);
  } else if (why.code != Code::kCancelled && why.message != last_complaint_) {
    last_complaint_ = why.message;
    env_.log.Warn(fmt::format("the link to {} failed: {}", Quoted(text_), why.ToString()));
  }
  waiting_.clear();
  pausing_ = true;
  timer_.Set(Now() + pause_);
  pause_ = std::clamp<Duration>(2 * pause_, 1ms, kMaxPause);
  connection_.reset();
}

void OutboundLink::Reconnect() {
  if (open_ && Now() - opened_ > kSettledAfter) Connect();
}

void OutboundLink::RetryNow() {
  if (pausing_) Connect();
}

void OutboundLink::Recheck() {
  if (!open_ || connection_->cipher() == nullptr) return;
  if (const Status trusted = connection_->cipher()->Recheck(); !trusted.ok())
    OnClosed(trusted.error());
}

InboundLink::InboundLink(LinkEnv& env, std::unique_ptr<Connection> connection, bool tls,
                         std::function<void(InboundLink*)> closed)
    : env_(env),
      connection_(std::move(connection)),
      closed_(std::move(closed)),
      frames_(env.sink),
      timer_(env.loop, [this] {
        OnClosed({Code::kDeadlineExceeded, "no greeting within 10 s"});
      }) {
  timer_.Set(Now() + kGreetingTimeout);
  connection_->Start(*this, tls ? env.ciphers.accept() : nullptr);
}

bool InboundLink::Recheck() {
  Cipher* cipher = connection_->cipher();
  if (cipher == nullptr || !cipher->established()) return true;
  const Status trusted = cipher->Recheck();
  if (!trusted.ok()) env_.log.Warn("closing a link from a peer: " + trusted.error().ToString());
  return trusted.ok();
}

void InboundLink::OnData(std::string_view bytes) {
  used_ = true;
  const bool was_greeted = frames_.greeted();
  const Status read = frames_.Read(bytes);
  if (!was_greeted && frames_.greeted()) {
    timer_.Set(kNever);
    env_.on_greeting();
  }
  if (read.ok()) return;
  env_.log.Warn("closing a connection to the peer port: " + read.error().message);
  // In HTTP's words, as it is usually curl or a misconfigured client that ends up here.
  connection_->Write(
      fmt::format("HTTP/1.0 400 {0}\r\nConnection: close\r\n\r\n{0}\n", read.error().message));
  connection_->PauseReading(true);
  connection_->CloseWhenDrained();
}

void InboundLink::OnClosed(const Error& why) {
  if (!frames_.greeted() && why.code != Code::kCancelled) {
    const std::string& address = connection_->remote_address();
    env_.log.Warn(fmt::format("a peer's connection from {} failed: {}",
                              address.substr(0, address.rfind(':')), why.ToString()));
  }
  std::exchange(closed_, {})(this);
}
}  // namespace holdfast
