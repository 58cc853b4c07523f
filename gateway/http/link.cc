#include "gateway/http/link.h"

#include <algorithm>

#include "core/base/text.h"
#include "gateway/http/base64.h"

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
  // What is malformed becomes a token that nobody has, and not the lack of one: a certificate
  // would then stand in for it.
  credentials.token = EqualsIgnoringCase(scheme, "bearer") && !rest.empty() ? rest : header;
  return credentials;
}

Link::Link(Loop& loop, Owner& owner, const GatewayOptions& options, const Port& port,
           std::unique_ptr<Connection> connection, std::unique_ptr<Cipher> cipher)
    : loop_(loop),
      owner_(owner),
      options_(options),
      port_(port),
      connection_(std::move(connection)),
      timer_(loop, [this] { OnTimer(); }) {
  timer_.Set(Now() + options_.header_timeout);
  connection_->Start(*this, std::move(cipher));
}

Link::~Link() = default;

void Link::Drain() {
  draining_ = true;
  if (closing_) return;
  protocol_ ? protocol_->Drain() : timer_.Set(Now() + 4 * kDrainGrace);
}

std::shared_ptr<const Credentials> Link::CredentialsOf(const Request& request) {
  const std::string_view token = request[Field::kToken];
  const std::string_view header = token.empty() ? request[Field::kAuthorization] : token;
  if (!credentials_ || header != authorization_) {
    authorization_ = header;
    Credentials credentials = ParseAuthorization(header);
    credentials.address = connection_->remote_address();
    if (const Cipher* cipher = connection_->cipher()) {
      credentials.certificate_name = cipher->peer_name();
    }
    credentials_ = std::make_shared<const Credentials>(std::move(credentials));
  }
  return credentials_;
}

void Link::SetTimer(Instant when) {
  if (!closing_) timer_.Set(when);
}

bool Link::MayHold(std::size_t bytes) {
  CountUnread();
  return unread_.bytes() + bytes <= kAssuredUnreadBytes ||
         Share::Total(Share::Pool::kUnreadAnswers) <= options_.max_unsent_bytes;
}

void Link::CountUnread() {
  const std::size_t bytes = connection_->unsent() + (protocol_ ? protocol_->held() : 0);
  read_lately_ += unread_.bytes() - std::min(bytes, unread_.bytes());
  unread_.Set(bytes);
  if (bytes < Share::kUnitBytes || reading_timer_) return;
  read_lately_ = 0;
  reading_timer_ = std::make_unique<Timer>(loop_, [this] { CheckReading(); });
  reading_timer_->Set(Now() + options_.header_timeout);
}

// Otherwise a few clients that never read could keep large answers from everybody for good.
void Link::CheckReading() {
  constexpr std::size_t kEnoughBytes = std::size_t{8} * 1024 * 1024;
  CountUnread();
  if (unread_.bytes() < Share::kUnitBytes) return reading_timer_.reset();
  const bool stalled = std::exchange(read_lately_, 0) < std::min(unread_.bytes(), kEnoughBytes);
  if (stalled && Share::Total(Share::Pool::kUnreadAnswers) > options_.max_unsent_bytes / 2) {
    return owner_.OnClosed(*this, {Code::kResourceExhausted, "the client does not read"});
  }
  reading_timer_->Set(Now() + options_.header_timeout);
}

void Link::Close() {
  if (std::exchange(closing_, true)) return;
  // Long enough for a slow reader of a large answer.
  timer_.Set(Now() + (connection_->unsent() > kMaxHeadBytes ? options_.idle_timeout
                                                            : options_.body_timeout));
  connection_->CloseWhenDrained();
}

void Link::OnOpen() {
  open_ = true;
  owner_.OnOpen(*this);
}

void Link::OnData(std::string_view bytes) {
  if (closing_) return;
  if (protocol_) return protocol_->OnData(bytes);
  // With TLS too: whatever ALPN agreed on, HTTP/2 opens with these bytes.
  constexpr std::string_view kPreface = "PRI * HTTP/2.0";
  first_bytes_.append(bytes);
  if (first_bytes_.size() < kPreface.size() && kPreface.starts_with(first_bytes_)) return;
  protocol_ = first_bytes_.starts_with(kPreface) ? SpeakHttp2(*this) : SpeakHttp1(*this);
  std::string first;
  first.swap(first_bytes_);
  protocol_->OnData(first);
  if (draining_) Drain();
}

void Link::OnDrained() {
  CountUnread();
  if (protocol_ && !closing_) protocol_->OnDrained();
}

void Link::OnTimer() {
  if (protocol_ && !closing_) return protocol_->OnTimer();
  owner_.OnClosed(*this, {Code::kDeadlineExceeded, "the client took too long"});
}
}  // namespace holdfast::gateway
