#include "core/io/connection.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "core/io/dialer.h"
#include "core/io/socket.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>

namespace holdfast {
namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

namespace {
// Closing with input unread resets the connection, which can destroy the answer in flight.
constexpr Duration kLinger = 2s;
// The most that one flush encrypts, and the most that it gives to the kernel.
constexpr std::size_t kSealBytes = std::size_t{256} * 1024;
constexpr std::size_t kSendBytes = std::size_t{1024} * 1024;
// The most that a client whose handshake waits for its turn can have waiting with it.
constexpr std::size_t kHandshakeBytes = std::size_t{16} * 1024;

void SetOption(Socket& socket, int level, int name, int value) {
  setsockopt(socket.native_handle(), level, name, &value, sizeof value);
}

// Outlives its Connection for as long as Asio holds a callback.
class Stream final : public Flushable, public std::enable_shared_from_this<Stream> {
 public:
  Stream(Loop& loop, Socket socket) : loop_(loop), socket_(std::move(socket)) {}

  void Start(Connection::Handler& handler, std::unique_ptr<Cipher> cipher,
             const std::optional<Url>& target) {
    handler_ = &handler;
    cipher_ = std::move(cipher);
    dialled_ = target.has_value();
    loop_.Post([self = shared_from_this(), target] {
      if (self->handler_ == nullptr) return;
      target ? self->Connect(*target) : self->Connected();
    });
  }

  void Write(const OutputBytes& bytes) {
    if (ended_ || closing_ || bytes.view.empty()) return;
    Append(cipher_ ? unsealed_ : wire_, bytes);
    FlushLater();
  }

  // A failure shows again in the Flush that is still to come.
  void SendNow() {
    if (dirty_ && open_ && !ended_ && !awaiting_room_) static_cast<void>(Send());
  }

  void PauseReading(bool paused) {
    paused_ = paused;
    AwaitInput();
  }

  void CloseWhenDrained() {
    closing_ = true;
    FlushLater();
  }

  void Abandon() {
    handler_ = nullptr;
    if (!linger_) Shut();
    cipher_.reset();
  }

  [[nodiscard]] Socket& socket() { return socket_; }
  [[nodiscard]] std::size_t unsent() const { return unsealed_.size() + wire_.size(); }
  [[nodiscard]] Cipher* cipher() { return cipher_.get(); }

 private:
  void Connect(const Url& url) {
    dialer_ = std::make_unique<Dialer>(loop_, url, [this](Result<Socket> socket) {
      const auto self = shared_from_this();
      dialer_.reset();
      if (!socket.ok()) return End(socket.error());
      socket_ = std::move(socket).value();
      Connected();
    });
  }

  void Connected() {
    connected_ = true;
    // The TCP options fail harmlessly on a Unix socket. A vanished host is noticed in a minute.
    SetOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
    SetOption(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
    SetOption(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 30);
    SetOption(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 10);
    SetOption(socket_, IPPROTO_TCP, TCP_KEEPCNT, 3);
    // Keep-alives stop while data is unacknowledged, and one stalled link would hang for minutes.
    // The limit also ends a caller who reads nothing from a full socket, so callers get longer.
    SetOption(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, dialled_ ? 10'000 : 70'000);
    // The command that `holdfast lock` runs must not inherit the connection.
    if (dialled_) fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    AwaitInput();
    if (!cipher_) return Opened();
    if (dialled_) Decipher({});
    if (closing_) FlushLater();
  }

  void Opened() {
    open_ = true;
    if (unsent() > 0 || closing_) FlushLater();
    handler_->OnOpen();
  }

  // Waiting for readiness, and not for bytes, lets all connections share one buffer.
  void AwaitInput() {
    if (!connected_ || !socket_.is_open()) return;
    if ((paused_ || input_ended_ || cipher_lent_) && !linger_) return;
    if (std::exchange(awaiting_input_, true)) return;
    AwaitSocket<&Stream::OnInput>(Socket::wait_read);
  }

  template <void (Stream::*Ready)()>
  void AwaitSocket(Socket::wait_type event) {
    socket_.async_wait(event, [self = shared_from_this()](const error_code&) {
      const auto ready = [self] { (*self.*Ready)(); };
      self->CanWait() ? self->loop_.impl().RunIfFree(ready) : ready();
    });
  }

  [[nodiscard]] bool CanWait() const override { return handler_ != nullptr && handler_->CanWait(); }

  void OnInput() {
    awaiting_input_ = false;
    Read();
    AwaitInput();
  }

  void Read() {
    if (!socket_.is_open() || (paused_ && !linger_)) return;
    char* const buffer = loop_.impl().read_buffer.get();
    const bool handshake = cipher_ && !open_ && CanWait();
    const ssize_t size = recv(socket_.native_handle(), buffer,
                              handshake ? kHandshakeBytes : Loop::Impl::kReadBytes, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size <= 0) {
      input_ended_ = true;
      const auto end = [self = shared_from_this(), number = size < 0 ? errno : 0] {
        self->OnInputEnd(number);
      };
      return CanWait() ? loop_.impl().HangUpLater(end) : end();
    }
    if (ended_ || closing_) return;
    const std::string_view bytes(buffer, static_cast<std::size_t>(size));
    if (handshake) return DecipherOnWorker(bytes);
    cipher_ ? Decipher(bytes) : handler_->OnData(bytes);
  }

  // A reset is a usual way for a caller to leave: balancers end their checks with one.
  [[nodiscard]] Error SocketError(int number) const {
    const bool left = !dialled_ && (number == ECONNRESET || number == EPIPE);
    return left ? Error(Code::kCancelled, "reset by the other side") : SystemError(number);
  }

  void OnInputEnd(int error_number) {
    if (error_number != 0) return End(SocketError(error_number));
    if (!ended_ && open_ && (closing_ || handler_->OnHalfClose())) {
      if (closing_) Flush();
      return;
    }
    if (!ended_) static_cast<void>(Send());
    End({Code::kCancelled, "closed by the other side"});
  }

  void Decipher(std::string_view bytes) {
    std::string& plain = loop_.impl().opened_buffer;
    plain.clear();
    std::string reply;
    const Status status = cipher_->Open(bytes, plain, reply);
    OnDeciphered(status, plain, reply);
  }

  // A handshake takes milliseconds, for which every call on this loop would wait. Each connection
  // has at most one job, and that of an abandoned one does nothing.
  void DecipherOnWorker(std::string_view bytes) {
    struct Step {
      std::string received;
      std::string plain{};
      std::string reply{};
      Status status{};
    };
    const auto step = std::make_shared<Step>(Step{std::string(bytes)});
    std::unique_ptr<Worker>& worker = loop_.impl().handshakes;
    if (!worker) worker = StartWorker(loop_, /*background=*/true);
    cipher_lent_ = true;
    worker->Run(
        [step, lent = std::weak_ptr(cipher_)] {
          if (const auto cipher = lent.lock())
            step->status = cipher->Open(step->received, step->plain, step->reply);
        },
        [step, weak = weak_from_this()] {
          const auto self = weak.lock();
          if (!self) return;
          self->loop_.impl().RunIfFree([self, step] {
            self->cipher_lent_ = false;
            if (self->ended_ || self->closing_) return;
            self->OnDeciphered(step->status, step->plain, step->reply);
            self->AwaitInput();
          });
        });
  }

  void OnDeciphered(const Status& status, std::string_view plain, const std::string& reply) {
    if (!reply.empty()) {
      Append(wire_, reply);
      FlushLater();
    }
    if (!open_ && cipher_->established() && (status.ok() || !plain.empty())) Opened();
    if (!plain.empty() && handler_ != nullptr) handler_->OnData(plain);
    if (status.ok() || ended_) return;
    static_cast<void>(Send());  // The alert, which tells the other side why.
    Linger(status.error());
  }

  void FlushLater() {
    if (!ended_ && !std::exchange(dirty_, true)) loop_.impl().FlushLater(shared_from_this());
  }

  void Flush() override {
    dirty_ = false;
    if (ended_ || !connected_ || awaiting_room_) return;
    const bool had_output = open_ && unsent() > 0;
    if (const Status status = Send(); !status.ok()) return End(status.error());
    if (!wire_.empty() || (open_ && !unsealed_.empty())) return AwaitRoom();
    if (closing_) {
      if (cipher_ && open_) {
        std::string alert;
        cipher_->Close(alert);
        Append(wire_, alert);
        static_cast<void>(Send());
      }
      return Linger({Code::kCancelled, "closed"});
    }
    if (had_output) handler_->OnDrained();
  }

  // Hands the kernel as much as it takes, up to kSendBytes.
  Status Send() {
    if (open_ && !unsealed_.empty() && wire_.size() < kSealBytes) HOLDFAST_TRY(Seal());
    if (wire_.empty()) return {};
    std::array<iovec, 128> pieces;
    msghdr message{};
    message.msg_iov = pieces.data();
    wire_.ForEach(kSendBytes, [&](const OutputBytes& bytes) {
      pieces[message.msg_iovlen++] = {const_cast<char*>(bytes.view.data()), bytes.view.size()};
      return message.msg_iovlen < pieces.size();
    });
    constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
    const int socket = socket_.native_handle();
    const ssize_t size = message.msg_iovlen == 1
                             ? send(socket, pieces[0].iov_base, pieces[0].iov_len, kFlags)
                             : sendmsg(socket, &message, kFlags);
    if (size < 0) return errno == EAGAIN || errno == EINTR ? Status() : SocketError(errno);
    Drop(wire_, static_cast<std::size_t>(size));
    return {};
  }

  Status Seal() {
    const std::size_t size = std::min(unsealed_.size(), kSealBytes);
    // Pieces are joined, as each would otherwise take a record of its own.
    std::string joined;
    std::string_view plain;
    unsealed_.ForEach(size, [&](const OutputBytes& bytes) {
      if (bytes.view.size() < size) loop_.impl().Borrow(joined);
      plain = bytes.view.size() < size ? joined.append(bytes.view) : bytes.view;
      return true;
    });
    if (wire_.empty()) loop_.impl().Borrow(wire_.buffer());
    Status status;
    wire_.AppendWith([&](std::string& out) { status = cipher_->Seal(plain, out); });
    loop_.impl().GiveBack(joined);
    Drop(unsealed_, size);
    return status;
  }

  void Append(OutputQueue& queue, const OutputBytes& bytes) {
    if (queue.empty()) loop_.impl().Borrow(queue.buffer());
    queue.Append(bytes);
  }

  void Drop(OutputQueue& queue, std::size_t size) {
    queue.Drop(size);
    if (queue.empty()) loop_.impl().GiveBack(queue.buffer());
  }

  void AwaitRoom() {
    awaiting_room_ = true;
    AwaitSocket<&Stream::OnRoom>(Socket::wait_write);
  }

  void OnRoom() {
    awaiting_room_ = false;
    Flush();
  }

  // Ends the connection for its owner, and discards input until the other side closes too.
  void Linger(const Error& why) {
    if (input_ended_) return End(why);
    shutdown(socket_.native_handle(), SHUT_WR);
    ended_ = true;
    linger_ = std::make_unique<Timer>(loop_, [this] { Shut(); });
    linger_->Set(Now() + kLinger);
    AwaitInput();
    if (auto* handler = std::exchange(handler_, nullptr)) handler->OnClosed(why);
  }

  void End(const Error& why) {
    Shut();
    if (auto* handler = std::exchange(handler_, nullptr)) handler->OnClosed(why);
  }

  void Shut() {
    ended_ = true;
    error_code ignored;
    socket_.close(ignored);
    dialer_.reset();
    Drop(unsealed_, unsealed_.size());
    Drop(wire_, wire_.size());
  }

  Loop& loop_;
  Socket socket_;
  Connection::Handler* handler_ = nullptr;  // Null once it must hear no more.
  std::shared_ptr<Cipher> cipher_;
  std::unique_ptr<Dialer> dialer_;
  std::unique_ptr<Timer> linger_;
  OutputQueue unsealed_;
  OutputQueue wire_;
  bool dialled_ = false;
  bool connected_ = false;
  bool open_ = false;         // Connected, and past any handshake.
  bool cipher_lent_ = false;  // To the worker, until its step of the handshake is over.
  bool paused_ = false;
  bool input_ended_ = false;
  bool closing_ = false;
  bool ended_ = false;
  bool dirty_ = false;
  bool awaiting_input_ = false;
  bool awaiting_room_ = false;
};

class SocketConnection final : public Connection {
 public:
  SocketConnection(Loop& loop, Socket socket, std::string address, std::optional<Url> target)
      : stream_(std::make_shared<Stream>(loop, std::move(socket))),
        address_(std::move(address)),
        target_(std::move(target)) {}
  ~SocketConnection() override { stream_->Abandon(); }

  void Start(Handler& handler, std::unique_ptr<Cipher> cipher) override {
    stream_->Start(handler, std::move(cipher), target_);
  }
  void Write(const OutputBytes& bytes) override { stream_->Write(bytes); }
  void SendNow() override { stream_->SendNow(); }
  [[nodiscard]] std::size_t unsent() const override { return stream_->unsent(); }
  void PauseReading(bool paused) override { stream_->PauseReading(paused); }
  void CloseWhenDrained() override { stream_->CloseWhenDrained(); }
  [[nodiscard]] Cipher* cipher() override { return stream_->cipher(); }
  [[nodiscard]] const std::string& remote_address() const override { return address_; }

  Detached Detach() override {
    error_code error;
    const auto protocol = stream_->socket().local_endpoint(error).protocol();
    // Closes the socket if it is never attached to a loop.
    const std::shared_ptr<int> descriptor(new int(stream_->socket().release(error)), [](int* left) {
      if (*left >= 0) close(*left);
      delete left;
    });
    return [protocol, descriptor, address = address_](Loop& loop) -> std::unique_ptr<Connection> {
      Socket socket(loop.impl().io);
      error_code refused;
      if (socket.assign(protocol, *descriptor, refused)) return nullptr;
      *descriptor = -1;
      return std::make_unique<SocketConnection>(loop, std::move(socket), address, std::nullopt);
    };
  }

 private:
  std::shared_ptr<Stream> stream_;
  std::string address_;
  std::optional<Url> target_;
};
}  // namespace

Result<std::vector<Endpoint>> LiteralEndpoints(const Url& url) {
  std::vector<Endpoint> endpoints;
  error_code error;
  if (url.unix_socket) {
    if (url.host.size() >= sizeof(sockaddr_un::sun_path)) {
      return Error(Code::kInvalidArgument, "the path of a Unix socket must be under 108 bytes");
    }
    endpoints.emplace_back(asio::local::stream_protocol::endpoint(url.host));
  } else if (const auto address = asio::ip::make_address(url.host, error); !error) {
    endpoints.emplace_back(tcp::endpoint(address, url.port));
  }
  return endpoints;
}

Error SystemError(int number) {
  return {Code::kUnavailable, std::generic_category().message(number)};
}

Url UrlOf(const Endpoint& endpoint) {
  const int family = endpoint.protocol().family();
  if (family != AF_INET && family != AF_INET6) return {false, true, "unix", 0};
  tcp::endpoint internet;
  std::memcpy(internet.data(), endpoint.data(), std::min(endpoint.size(), internet.capacity()));
  asio::ip::address address = internet.address();
  // That is how a dual-stack listener sees an IPv4 caller.
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
  }
  return {false, false, address.to_string(), internet.port()};
}

std::unique_ptr<Connection> Adopt(Loop& loop, Socket socket, const Endpoint& remote) {
  return std::make_unique<SocketConnection>(loop, std::move(socket), UrlOf(remote).Address(),
                                            std::nullopt);
}

std::unique_ptr<Connection> Dial(Loop& loop, const Url& url) {
  return std::make_unique<SocketConnection>(loop, Socket(loop.impl().io), url.Address(), url);
}
}  // namespace holdfast
