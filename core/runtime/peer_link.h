#pragma once
#include <functional>
#include <memory>
#include <string>

#include "core/base/logger.h"
#include "core/io/connection.h"
#include "core/runtime/runtime.h"

// A peer link carries frames one way: a greeting with the protocol's version, then each frame
// behind its length as four bytes. An empty frame only keeps the link open.
namespace holdfast {
constexpr std::string_view kPeerGreeting = "HOLDFAST PEER 1\n";

struct LinkWorld {
  Loop& loop;
  Logger& log;
  PeerCiphers ciphers;
  std::function<void(std::string frame)> on_frame;
  std::function<void(const std::string& url)> on_refused;
  std::function<void()> on_greeting;
};

// Dials when it has something to send, and again at once when an open link breaks.
class OutboundLink : private Connection::Handler {
 public:
  // Frames that would go past these are dropped.
  static constexpr std::size_t kMaxUnsentBytes = 128 << 20;
  static constexpr std::size_t kMaxWaitingBytes = 4 << 20;

  OutboundLink(LinkWorld& world, std::string text, Url url);

  void Send(std::string_view frame);
  void Flush() {
    if (open_) connection_->SendNow();
  }
  // Drops a link that has been open for a while.
  void Reconnect();
  // Cuts short the pause between two dials.
  void Hurry();
  void Recheck();

  // Whether anything was sent since this was last asked.
  bool TakeUsed() { return std::exchange(used_, false); }

 private:
  void Connect();
  void OnTimer();
  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  void OnClosed(const Error& why) override;

  LinkWorld& world_;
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

class InboundLink : private Connection::Handler {
 public:
  static constexpr std::size_t kMaxFrameBytes = 256 << 20;

  // `closed` may destroy the link.
  InboundLink(LinkWorld& world, std::unique_ptr<Connection> connection, bool tls,
              std::function<void(InboundLink*)> closed);

  // Whether it has greeted us, and anything has arrived since this was last asked.
  bool TakeUsed() { return std::exchange(used_, false) && greeted_; }
  [[nodiscard]] bool Recheck();

 private:
  void OnData(std::string_view bytes) override;
  void OnClosed(const Error& why) override;
  // Moves bytes to `partial_` until it has `size` of them.
  bool Fill(std::string_view& bytes, std::size_t size);
  Status Read(std::string_view bytes);

  LinkWorld& world_;
  std::unique_ptr<Connection> connection_;
  std::function<void(InboundLink*)> closed_;
  std::string partial_;
  std::size_t frame_size_ = 0;  // Zero between frames.
  bool greeted_ = false;
  bool used_ = true;
};
}  // namespace holdfast
