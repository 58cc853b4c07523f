#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "core/io/connection.h"
#include "gateway/common/options.h"
#include "gateway/http/exchange.h"
#include "gateway/http/memory_charge.h"

namespace holdfast::gateway {
// Describes the listener that a connection came through.
struct ListenPort {
  Url url;
  bool loopback = false;
  bool metrics_only = false;
};

// Implements one version of HTTP on a ClientConnection.
class HttpCodec {
 public:
  virtual ~HttpCodec() = default;
  virtual void OnData(std::string_view bytes) = 0;
  virtual void OnDrained() = 0;
  virtual void OnTimer() = 0;
  // See Connection::Handler::OnHalfClose.
  virtual bool OnHalfClose() { return false; }
  // Bytes of answers that it has not yet given to the connection.
  [[nodiscard]] virtual std::size_t held() const { return 0; }
  // Stops taking requests, and closes the connection once the open ones are answered.
  virtual void Drain() = 0;
};

// A client's connection. Its first bytes decide the version of HTTP.
class ClientConnection final : private Connection::Handler {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // Returns null if it has answered the request itself.
    virtual std::unique_ptr<Responder> Route(Exchange& exchange, const ListenPort& port) = 0;
    // Called after the TLS handshake, if there is one. It may destroy the connection.
    virtual void OnOpen(ClientConnection& client) = 0;
    // Logs a line, unless there have been too many lately.
    virtual void Warn(std::string line) = 0;
    // Must destroy the connection.
    virtual void OnClosed(ClientConnection& client, const Error& why) = 0;
  };

  // All that it takes by reference must outlive it.
  ClientConnection(Loop& loop, Owner& owner, const GatewayOptions& options, const ListenPort& port,
                   std::unique_ptr<Connection> connection, std::unique_ptr<Cipher> cipher);
  ~ClientConnection() override;

  void Drain();
  // Whether any TLS handshake is over.
  [[nodiscard]] bool open() const { return open_; }

  // The codec calls the rest.

  [[nodiscard]] Loop& loop() { return loop_; }
  [[nodiscard]] Connection& connection() { return *connection_; }
  [[nodiscard]] const GatewayOptions& options() const { return options_; }
  std::unique_ptr<Responder> Route(Exchange& exchange);
  // Returns the same object while the header stays the same; see CallInfo::credentials.
  std::shared_ptr<const Credentials> CredentialsOf(const RequestHead& request);
  // Sets the time at which HttpCodec::OnTimer is called.
  void SetTimer(Instant when);
  // Whether this many more bytes may wait for the client to read them, under max_unsent_bytes.
  [[nodiscard]] bool MayHold(std::size_t bytes);
  // Replaces one responder's part, `counted`, of the bytes that responders keep; see
  // Exchange::Hold. Returns false, and counts none, if they may not grow so.
  bool Hold(std::size_t& counted, std::size_t bytes);
  // For a responder that is gone. It is safe while the codec is being destroyed.
  void Release(std::size_t counted) { held_ -= counted; }
  // Must follow each write. While memory is short, a client that hardly reads is disconnected.
  void CountUnread();
  // Closes once the output is sent, or at a time limit. The codec gets no more calls.
  void Close();
  // Destroys the connection and its codec at once.
  void Drop(std::string why) { owner_.OnClosed(*this, {Code::kDeadlineExceeded, std::move(why)}); }
  void ReportProtocolError(std::string_view cause);

 private:
  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  bool OnHalfClose() override { return codec_ && codec_->OnHalfClose(); }
  [[nodiscard]] bool CanWait() const override { return true; }
  void OnDrained() override;
  void OnClosed(const Error& why) override { owner_.OnClosed(*this, why); }
  void OnTimer();
  void CheckReading();

  Loop& loop_;
  Owner& owner_;
  const GatewayOptions& options_;
  const ListenPort& port_;
  std::unique_ptr<Connection> connection_;
  Timer timer_;
  MemoryCharge unread_{MemoryCharge::Pool::kUnreadAnswers};
  std::size_t held_ = 0;  // The part of `unread_` that responders keep.
  std::size_t read_lately_ = 0;
  std::unique_ptr<Timer> reading_timer_;    // Only while much is unread.
  std::unique_ptr<Timer> enrolment_timer_;  // Only if the client came to enrol.
  std::string first_bytes_;
  std::string authorization_;  // The header from which `credentials_` was made.
  std::shared_ptr<const Credentials> credentials_;
  bool open_ = false;
  bool draining_ = false;
  bool closing_ = false;
  std::unique_ptr<HttpCodec> codec_;
};

// While draining, how long a quiet connection stays open for a request that is already on its way.
constexpr Duration kDrainGrace = 250ms;

std::unique_ptr<HttpCodec> MakeHttp1Codec(ClientConnection& client);
std::unique_ptr<HttpCodec> MakeHttp2Codec(ClientConnection& client);

// Parses a token, bare or after "Bearer", or HTTP Basic's user and password.
Credentials ParseAuthorization(std::string_view header);
}  // namespace holdfast::gateway
