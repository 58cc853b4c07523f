#pragma once
#include <functional>
#include <memory>
#include <string>

#include "core/base/logger.h"
#include "core/io/connection.h"
#include "core/runtime/peer_frames.h"
#include "core/runtime/runtime.h"

// The two ends of a peer link. peer_frames.h says what it carries.
namespace holdfast {
struct LinkEnv {
  Loop& loop;
  Logger& log;
  PeerCiphers ciphers;
  FrameSink sink;
  std::function<void(const std::string& url)> on_refused;
  std::function<void()> on_greeting;
};

// Dials when it has something to send, and again at once when an open link breaks.
class OutboundLink : private Connection::Handler {
 public:
  // Frames that would go past these are dropped.
  static constexpr std::size_t kMaxUnsentBytes = 128 << 20;
  static constexpr std::size_t kMaxWaitingBytes = 4 << 20;

  OutboundLink(LinkEnv& env, std::string text, Url url);

  void Send(const OutputQueue& frame);
  void Flush() {
    if (open_) connection_->SendNow();
  }
  // Drops a link that has been open for a while.
  void Reconnect();
  // Cuts short the pause between two dials.
  void RetryNow();
  void Recheck();

  // Whether anything was sent since this was last asked.
  bool TakeUsed() { return std::exchange(used_, false); }

 private:
  void Connect();
  void OnTimer();
  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  void OnClosed(const Error& why) override;

  LinkEnv& env_;
  std::string text_;
  Url url_;
  std::unique_ptr<Connection> connection_;
  Timer timer_;  // Ends a dial that takes too long, or the pause after one.
  bool open_ = false;
  bool pausing_ = false;
  bool used_ = false;
  Instant opened_;
  Duration pause_{};
  std::string waiting_;
  std::string last_complaint_;
};

// Reads one accepted link into `env.sink`, and closes at the first bad frame. `env` must
// outlive it.
class InboundLink : private Connection::Handler {
 public:
  // For any TLS handshake and the greeting together.
  static constexpr Duration kGreetingTimeout = 10s;

  // `closed` may destroy the link.
  InboundLink(LinkEnv& env, std::unique_ptr<Connection> connection, bool tls,
              std::function<void(InboundLink*)> closed);

  // Whether it has greeted us, and anything has arrived since this was last asked.
  bool TakeUsed() { return std::exchange(used_, false) && frames_.greeted(); }
  [[nodiscard]] const FrameReader& frames() const { return frames_; }
  [[nodiscard]] bool Recheck();

 private:
  void OnData(std::string_view bytes) override;
  void OnClosed(const Error& why) override;

  LinkEnv& env_;
  std::unique_ptr<Connection> connection_;
  std::function<void(InboundLink*)> closed_;
  FrameReader frames_;
  Timer timer_;  // Ends a link that does not greet us.
  bool used_ = true;
};
}  // namespace holdfast
