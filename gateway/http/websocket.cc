#include "gateway/http/websocket.h"

#include <openssl/sha.h>

#include <algorithm>

#include "core/base/text.h"
#include "gateway/errors.h"
#include "gateway/http/base64.h"

namespace holdfast::gateway {
namespace {
enum Opcode : std::uint8_t { kMore = 0, kText = 1, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };
constexpr std::uint8_t kFinal = 0x80;
constexpr std::uint8_t kReservedBits = 0x70;
constexpr std::uint8_t kMasked = 0x80;
constexpr std::size_t kMaxShortLength = 125;
constexpr std::size_t kMaskBytes = 4;
constexpr std::uint16_t kNormalClosure = 1000;
constexpr std::uint16_t kProtocolError = 1002;

void AppendBigEndian(std::string& out, std::uint64_t number, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
}

std::string FrameHead(Opcode opcode, std::size_t size) {
  std::string head(1, static_cast<char>(kFinal | opcode));
  const int length_bytes = size <= kMaxShortLength ? 0 : size <= 0xffff ? 2 : 8;
  head += static_cast<char>(length_bytes == 0 ? size : length_bytes == 2 ? 126 : 127);
  AppendBigEndian(head, size, length_bytes);
  return head;
}

std::string AcceptKey(std::string_view key) {
  const std::string text = std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  unsigned char digest[SHA_DIGEST_LENGTH];
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest);
  std::string accept;
  AppendBase64(accept, {reinterpret_cast<const char*>(digest), sizeof digest});
  return accept;
}

// Payloads are handed on as they arrive, so the size of a frame costs no memory here.
class WebSocket final : public Exchange, public Responder {
 public:
  WebSocket(Exchange& http, const std::function<std::unique_ptr<Responder>(Exchange&)>& make)
      : http_(http) {
    const auto protocols = SplitList(http.request()[Field::kWebSocketProtocol], ',');
    bearer_ = protocols.size() == 2 && protocols[0] == "Bearer";
    if (bearer_) http.request().Set(Field::kAuthorization, std::string(protocols[1]));
    inner_ = make(*this);
  }

  Request& request() override { return http_.request(); }
  std::shared_ptr<const Credentials> credentials() override { return http_.credentials(); }
  void AddHeader(std::string_view name, std::string value) override {
    http_.AddHeader(name, std::move(value));
  }
  void Respond(int status, std::string_view type, std::string_view body) override {
    http_.Respond(status, type, body);
  }
  bool HasRoom() override { return http_.HasRoom(); }
  void SetAlarm(Instant when) override { http_.SetAlarm(when); }
  void Evict() override { http_.Evict(); }

  void Begin(std::string_view) override {
    http_.AddHeader("upgrade", "websocket");
    http_.AddHeader("sec-websocket-accept", AcceptKey(request()[Field::kWebSocketKey]));
    if (bearer_) http_.AddHeader("sec-websocket-protocol", "Bearer");
    http_.SwitchProtocols();
  }

  void Write(std::string_view prefix, std::string_view bytes) override {
    http_.Write(FrameHead(kText, prefix.size() + bytes.size()), prefix);
    http_.Write({}, bytes);
  }

  void End(std::span<const Header>) override { Close(kNormalClosure); }

  void OnBody(std::string_view bytes) override {
    while (!bytes.empty() && !closed_) {
      if (head_.size() < HeadSize()) {
        head_ += bytes.front();
        bytes.remove_prefix(1);
        if (head_.size() < HeadSize()) continue;
        if (!BeginFrame()) return Close(kProtocolError);
      }
      const std::string payload = Unmask(bytes);
      if (opcode() >= kClose) {
        control_ += payload;
      } else if (inner_) {
        inner_->OnBody(payload);
      }
      if (read_ == length_) EndFrame();
    }
  }

  void OnRoom() override { inner_->OnRoom(); }
  void OnAlarm() override { inner_->OnAlarm(); }
  void OnDrain() override { inner_->OnDrain(); }

 private:
  [[nodiscard]] std::uint8_t HeadByte(std::size_t i) const {
    return static_cast<std::uint8_t>(head_[i]);
  }
  [[nodiscard]] std::uint8_t opcode() const { return HeadByte(0) & 0x0f; }

  [[nodiscard]] std::size_t HeadSize() const {
    if (head_.size() < 2 || (HeadByte(1) & kMasked) == 0) return 2;
    const std::size_t length = HeadByte(1) & ~kMasked;
    return 2 + (length <= kMaxShortLength ? 0 : length == 126 ? 2 : 8) + kMaskBytes;
  }

  bool BeginFrame() {
    if ((HeadByte(1) & kMasked) == 0 || (HeadByte(0) & kReservedBits) != 0) return false;
    length_ = HeadByte(1) & ~kMasked;
    if (length_ > kMaxShortLength) length_ = 0;
    for (std::size_t i = 2; i < head_.size() - kMaskBytes; ++i)
      length_ = length_ << 8 | HeadByte(i);
    const bool last = (HeadByte(0) & kFinal) != 0;
    if (opcode() >= kClose) return opcode() <= kPong && last && length_ <= kMaxShortLength;
    return opcode() <= kBinary && std::exchange(mid_message_, !last) == (opcode() == kMore);
  }

  std::string Unmask(std::string_view& bytes) {
    std::string payload(bytes.substr(0, length_ - read_));
    bytes.remove_prefix(payload.size());
    for (char& c : payload) {
      c = static_cast<char>(c ^ head_[head_.size() - kMaskBytes + read_++ % kMaskBytes]);
    }
    return payload;
  }

  void EndFrame() {
    if (opcode() == kPing) http_.Write(FrameHead(kPong, control_.size()), control_);
    if (opcode() == kClose) {
      Close(kNormalClosure);
      inner_.reset();
    }
    head_.clear();
    control_.clear();
    read_ = 0;
  }

  void Close(std::uint16_t code) {
    closed_ = true;
    std::string frame = FrameHead(kClose, sizeof code);
    AppendBigEndian(frame, code, sizeof code);
    http_.Write({}, frame);
    http_.End({});
  }

  Exchange& http_;
  std::string head_;  // Of the frame that is arriving.
  std::string control_;
  std::uint64_t length_ = 0;
  std::uint64_t read_ = 0;
  bool mid_message_ = false;
  bool bearer_ = false;
  bool closed_ = false;
  std::unique_ptr<Responder> inner_;  // Null only once the response has ended.
};
}  // namespace

bool WantsWebSocket(const Request& request) {
  return !request.http2 && request.method() == "GET" &&
         EqualsIgnoringCase(request[Field::kUpgrade], "websocket");
}

std::unique_ptr<Responder> ServeWebSocket(
    Exchange& exchange, const std::function<std::unique_ptr<Responder>(Exchange&)>& make) {
  const Request& request = exchange.request();
  if (request[Field::kWebSocketVersion] != "13") {
    exchange.AddHeader("sec-websocket-version", "13");
    RespondWithProblem(exchange, {426, "only version 13 of WebSocket is spoken here"});
    return nullptr;
  }
  if (request[Field::kWebSocketKey].empty() || request.content_length() > 0 ||
      request.Has(Field::kTransferEncoding)) {
    RespondWithProblem(exchange, {400, "a WebSocket opens with a Sec-WebSocket-Key and no body"});
    return nullptr;
  }
  return std::make_unique<WebSocket>(exchange, make);
}
}  // namespace holdfast::gateway
