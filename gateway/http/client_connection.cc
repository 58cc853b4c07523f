#include "gateway/http/client_connection.h"

#include <algorithm>

#include "core/base/text.h"
#include "gateway/common/base64.h"
#include "gateway/http/problem.h"

namespace holdfast::gateway {
Credentials ParseAuthorization(std::string_view header) {
  Credentials credentials;
  const std::size_t space = header.find(' ');
  const std::string_view scheme = header.substr(0, space);
  const std::string_view rest =
      space == std::string_view::npos ? "" : Trimmed(header.substr(space));
  if (EqualsIgnoringCase(scheme, "basic")) {
    const std::optional<std::string> pair = DecodeBase64(rest);
    const std::size_t colon = pair ? pair->find(':') : std::string::npos;
    if (colon != std::string::npos && colon > 0) {
      credentials.user = pair->substr(0, colon);
      credentials.password = pair->substr(colon + 1);
      return credentials;
    }
  }
  // A malformed header becomes an invalid token. If it counted as no token, the client's
  // certificate would be used in its place.
  credentials.token = EqualsIgnoringCase(scheme, "bearer") && !rest.empty() ? rest : header;
  return credentials;
}

ClientConnection::ClientConnection(Loop& loop, Owner& owner, const GatewayOptions& options,
                                   const ListenPort& port, std::unique_ptr<Connection> connection,
                                   std::unique_ptr<Cipher> cipher)
    : loop_(loop),
      owner_(owner),
      options_(options),
      port_(port),
      connection_(std::move(connection)),
      timer_(loop, [this] { OnTimer(); }) {
  timer_.Set(Now() + options_.header_timeout);
  connection_->Start(*this, std::move(cipher));
}

ClientConnection::~ClientConnection() = default;

void ClientConnection::Drain() {
  draining_ = true;
  if (closing_) return;
  codec_ ? codec_->Drain() : timer_.Set(Now() + 4 * kDrainGrace);
}

std::unique_ptr<Responder> ClientConnection::Route(Exchange& exchange) {
  if (enrolment_timer_ && exchange.request().path() != InfoOf(Method::kEnrol).path)
    return Rejected(exchange, {403, "a connection that was made to enrol can do nothing else"});
  return owner_.Route(exchange, port_);
}

std::shared_ptr<const Credentials> ClientConnection::CredentialsOf(const RequestHead& request) {
  const std::string_view token = request[Field::kToken];
  const std::string_view header = token.empty() ? request[Field::kAuthorization] : token;
  if (!credentials_ || header != authorization_) {
    authorization_ = header;
    Credentials credentials = ParseAuthorization(header);
    credentials.address = connection_->remote_address();
    if (const Cipher* cipher = connection_->cipher()) {
      credentials.certificate_name = cipher->peer_name();
      credentials.enrolling_certificate = cipher->enrolling_certificate();
    }
    if (header.empty() && credentials.certificate_name.empty() && !port_.metrics_only &&
        (port_.loopback || port_.url.unix_socket))
      credentials.token = options_.default_token;
    credentials_ = std::make_shared<const Credentials>(std::move(credentials));
  }
  return credentials_;
}

void ClientConnection::SetTimer(Instant when) {
  if (!closing_) timer_.Set(when);
}

bool ClientConnection::MayHold(std::size_t bytes) {
  CountUnread();
  // What responders keep has been admitted, so writing it is not refused while the client keeps up.
  return unread_.bytes() - held_ + (held_ > 0 ? 0 : bytes) <= kAssuredUnreadBytes ||
         MemoryCharge::Total(MemoryCharge::Pool::kUnreadAnswers) <= options_.max_unsent_bytes;
}

bool ClientConnection::Hold(std::size_t& counted, std::size_t bytes) {
  CountUnread();
  const bool allowed =
      bytes <= counted || unread_.bytes() - counted + bytes <= kAssuredUnreadBytes ||
      MemoryCharge::Total(MemoryCharge::Pool::kUnreadAnswers) <= options_.max_unsent_bytes;
  held_ -= std::exchange(counted, allowed ? bytes : 0);
  held_ += counted;
  CountUnread();
  return allowed;
}

void ClientConnection::CountUnread() {
  const std::size_t bytes = held_ + connection_->unsent() + (codec_ ? codec_->held() : 0);
  read_lately_ += unread_.bytes() - std::min(bytes, unread_.bytes());
  unread_.Set(bytes);
  if (bytes < MemoryCharge::kUnitBytes || reading_timer_) return;
  read_lately_ = 0;
  reading_timer_ = std::make_unique<Timer>(loop_, [this] { CheckReading(); });
  reading_timer_->Set(Now() + options_.header_timeout);
}

// Closes a connection whose client does not read. Otherwise a few such clients could use up the
// memory for large answers for good.
void ClientConnection::CheckReading() {
  constexpr std::size_t kEnoughBytes = std::size_t{8} * 1024 * 1024;
  CountUnread();
  if (unread_.bytes() < MemoryCharge::kUnitBytes) return reading_timer_.reset();
  const bool stalled = std::exchange(read_lately_, 0) < std::min(unread_.bytes(), kEnoughBytes);
  if (stalled &&
      MemoryCharge::Total(MemoryCharge::Pool::kUnreadAnswers) > options_.max_unsent_bytes / 2) {
    return owner_.OnClosed(*this, {Code::kResourceExhausted, "the client does not read"});
  }
  reading_timer_->Set(Now() + options_.header_timeout);
}

void ClientConnection::Close() {
  if (std::exchange(closing_, true)) return;
  // Long enough for a slow reader of a large answer.
  timer_.Set(Now() + (connection_->unsent() > kMaxHeadBytes ? options_.idle_timeout
                                                            : options_.body_timeout));
  connection_->CloseWhenDrained();
}

void ClientConnection::ReportProtocolError(std::string_view cause) {
  owner_.Warn("HTTP/2 protocol error from " + connection_->remote_address() + ": " +
              std::string(cause));
}

void ClientConnection::OnOpen() {
  open_ = true;
  if (const Cipher* cipher = connection_->cipher();
      cipher != nullptr && !cipher->enrolling_certificate().empty()) {
    // Anybody can make such a connection, so it is not kept.
    constexpr Duration kEnrolmentTime = 30s;
    enrolment_timer_ = std::make_unique<Timer>(loop_, [this] { Drop("the client took too long"); });
    enrolment_timer_->Set(Now() + kEnrolmentTime);
  }
  owner_.OnOpen(*this);
}

void ClientConnection::OnData(std::string_view bytes) {
  if (closing_) return;
  if (codec_) return codec_->OnData(bytes);
  // HTTP/2 opens with these bytes, with or without TLS, so ALPN need not be consulted.
  constexpr std::string_view kPreface = "PRI * HTTP/2.0";
  first_bytes_.append(bytes);
  if (first_bytes_.size() < kPreface.size() && kPreface.starts_with(first_bytes_)) return;
  codec_ = first_bytes_.starts_with(kPreface) ? MakeHttp2Codec(*this) : MakeHttp1Codec(*this);
  std::string first;
  first.swap(first_bytes_);
  codec_->OnData(first);
  if (draining_) Drain();
}

void ClientConnection::OnDrained() {
  CountUnread();
  if (codec_ && !closing_) codec_->OnDrained();
}

void ClientConnection::OnTimer() {
  if (codec_ && !closing_) return codec_->OnTimer();
  Drop("the client took too long");
}
}  // namespace holdfast::gateway
