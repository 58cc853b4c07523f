#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "core/io/connection.h"
#include "gateway/http/exchange.h"
#include "gateway/http/share.h"
#include "gateway/options.h"

namespace holdfast::gateway {
// What kind of listener a connection came through.
struct Port {
  Url url;
  bool loopback = false;
  bool metrics_only = false;
};

// One version of HTTP, spoken on a Link.
class Protocol {
 public:
  virtual ~Protocol() = default;
  virtual void OnData(std::string_view bytes) = 0;
  virtual void OnDrained() = 0;
  virtual void OnTimer() = 0;
  // As Connection::Handler's.
  virtual bool OnHalfClose() { return false; }
  // Bytes of answers that it has not yet given to the connection.
  [[nodiscard]] virtual std::size_t held() const { return 0; }
  // Takes no more requests than it must, and closes the link when those in hand are answered.
  virtual void Drain() = 0;
};

// A client's connection. Its first bytes decide the version of HTTP.
class Link final : private Connection::Handler {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Null if it has answered already.
    virtual std::unique_ptr<Responder> Route(Exchange& exchange, const Port& port) = 0;
    // Any handshake is over. It may destroy the link.
    virtual void OnOpen(Link& link) = 0;
    // Destroys the link.
    virtual void OnClosed(Link& link, const Error& why) = 0;
  };

  // All that it takes by reference must outlive it.
  Link(Loop& loop, Owner& owner, const GatewayOptions& options, const Port& port,
       std::unique_ptr<Connection> connection, std::unique_ptr<Cipher> cipher);
  ~Link() override;

  void Drain();
  // Whether any TLS handshake is over.
  [[nodiscard]] bool open() const { return open_; }

  // For its Protocol.

  [[nodiscard]] Loop& loop() { return loop_; }
  [[nodiscard]] Connection& connection() { return *connection_; }
  [[nodiscard]] const GatewayOptions& options() const { return options_; }
  std::unique_ptr<Responder> Route(Exchange& exchange) { return owner_.Route(exchange, port_); }
  // The same object for as long as requests show the same.
  std::shared_ptr<const Credentials> CredentialsOf(const Request& request);
  // For Protocol::OnTimer.
  void SetTimer(Instant when);
  // Whether that much more may be left for the client to read, under the cap over all connections.
  [[nodiscard]] bool MayHold(std::size_t bytes);
  // Call it after writing. While memory is short, a link whose client hardly reads is closed.
  void CountUnread();
  // Sends what has been written, within a limit of time. The Protocol hears nothing more.
  void Close();

 private:
  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  bool OnHalfClose() override { return protocol_ && protocol_->OnHalfClose(); }
  [[nodiscard]] bool CanWait() const override { return true; }
  void OnDrained() override;
  void OnClosed(const Error& why) override { owner_.OnClosed(*this, why); }
  void OnTimer();
  void CheckReading();

  Loop& loop_;
  Owner& owner_;
  const GatewayOptions& options_;
  const Port& port_;
  std::unique_ptr<Connection> connection_;
  Timer timer_;
  Share unread_{Share::Pool::kUnreadAnswers};
  std::size_t read_lately_ = 0;
  std::unique_ptr<Timer> reading_timer_;  // Only while much is unread.
  std::string first_bytes_;
  std::string authorization_;  // The header behind `credentials_`.
  std::shared_ptr<const Credentials> credentials_;
  bool open_ = false;
  bool draining_ = false;
  bool closing_ = false;
  std::unique_ptr<Protocol> protocol_;
};

// While draining, how long a quiet connection stays open for a request that is already on its way.
constexpr Duration kDrainGrace = 250ms;

std::unique_ptr<Protocol> SpeakHttp1(Link& link);
std::unique_ptr<Protocol> SpeakHttp2(Link& link);

// A token, bare or after "Bearer", or HTTP Basic.
Credentials ParseAuthorization(std::string_view header);
}  // namespace holdfast::gateway
