#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/io/file_owner.h"
#include "core/io/socket.h"

#include <algorithm>
#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/ip/tcp.hpp>

namespace holdfast {
namespace {
namespace asio = boost::asio;
using boost::system::error_code;
using Accept = std::function<void(std::unique_ptr<Connection>)>;

// With no descriptor left, callers wait in the kernel's backlog.
constexpr Duration kAcceptPause = 50ms;

class Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(Loop& loop, Accept accept)
      : loop_(loop),
        acceptor_(loop.impl().io),
        accept_(std::move(accept)),
        retry_(loop, [this] { Await(); }) {}

  // `prepare` runs once the address is bound, and before anybody can connect.
  error_code Bind(const Endpoint& endpoint, bool reuse_port,
                  const std::function<error_code()>& prepare) {
    error_code error;
    if (acceptor_.open(endpoint.protocol(), error)) return error;
    const int on = 1;
    setsockopt(acceptor_.native_handle(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (reuse_port) setsockopt(acceptor_.native_handle(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    if (endpoint.protocol().family() == AF_INET6) {
      const int off = 0;
      setsockopt(acceptor_.native_handle(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    }
    if (acceptor_.bind(endpoint, error)) return error;
    error = prepare();
    if (error || acceptor_.listen(SOMAXCONN, error)) return error;
    // Otherwise Asio answers an aborted connection by blocking until the next one.
    acceptor_.set_option(asio::socket_base::enable_connection_aborted(true), error);
    return acceptor_.non_blocking(true, error);
  }

  void Await() {
    acceptor_.async_wait(Socket::wait_read, [self = shared_from_this()](const error_code&) {
      if (!self->acceptor_.is_open()) return;
      constexpr int kPerTurn = 64;
      const bool starved = !self->TakeWaiting(kPerTurn);
      if (!self->acceptor_.is_open()) return;
      starved ? self->retry_.Set(Now() + kAcceptPause) : self->Await();
    });
  }

  // False if it had to leave some for lack of descriptors or memory.
  bool TakeWaiting(int most) {
    for (int taken = 0; taken < most && acceptor_.is_open(); ++taken) {
      Socket socket(loop_.impl().io);
      Endpoint remote;
      error_code error;
      if (acceptor_.accept(socket, remote, error) == asio::error::would_block) break;
      if (error == asio::error::connection_aborted) continue;
      if (error) return false;
      accept_(Adopt(loop_, std::move(socket), remote));
    }
    return true;
  }

  // Closing resets whoever has connected since the last accept. A caller whose SYN is dropped sends
  // it again, and reaches the port's next owner.
  void IgnoreNewCallers() {
    constexpr std::uint32_t kFlagsOffset = 13;  // In the TCP header.
    sock_filter steps[] = {{BPF_LD | BPF_B | BPF_ABS, 0, 0, kFlagsOffset},
                           {BPF_JMP | BPF_JSET | BPF_K, 0, 1, TH_SYN},
                           {BPF_RET | BPF_K, 0, 0, 0},
                           {BPF_RET | BPF_K, 0, 0, UINT32_MAX}};
    const sock_fprog filter{std::size(steps), steps};
    setsockopt(acceptor_.native_handle(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
  }

  void Close() {
    error_code ignored;
    acceptor_.close(ignored);
    retry_.Set(kNever);
  }

  std::uint16_t port() {
    error_code ignored;
    return UrlOf(acceptor_.local_endpoint(ignored)).port;
  }

 private:
  Loop& loop_;
  asio::basic_socket_acceptor<asio::generic::stream_protocol> acceptor_;
  Accept accept_;
  Timer retry_;
};

// Zero unless the path names a socket.
ino_t SocketFile(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

bool NobodyListens(const Endpoint& endpoint) {
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool refused =
      connect(probe, endpoint.data(), static_cast<socklen_t>(endpoint.size())) < 0 &&
      errno == ECONNREFUSED;
  close(probe);
  return refused;
}

class SocketListener final : public Listener {
 public:
  SocketListener(Loop& loop, Url url, const ListenOptions& options, Accept accept)
      : loop_(loop), url_(std::move(url)), options_(options), accept_(std::move(accept)) {}

  ~SocketListener() override {
    for (const auto& acceptor : acceptors_) acceptor->Close();
    // A successor may have put its own socket there.
    if (file_ != 0 && SocketFile(url_.host) == file_) unlink(url_.host.c_str());
  }

  Status Open() {
    const auto literal = LiteralEndpoints(url_);
    HOLDFAST_TRY(literal);
    const error_code error = url_.unix_socket   ? OpenFile(literal->front())
                             : literal->empty() ? OpenName()
                                                : OpenAddress(literal->front());
    HOLDFAST_TRY(owned_);
    return error ? Error(Code::kUnavailable, error.message()) : Status();
  }

  [[nodiscard]] const Url& url() const override { return url_; }

  [[nodiscard]] bool loopback() const override { return loopback_; }

  void AcceptWaiting() override {
    for (const auto& acceptor : acceptors_) {
      if (options_.reuse_port && !url_.unix_socket) acceptor->IgnoreNewCallers();
      acceptor->TakeWaiting(SOMAXCONN);
    }
  }

 private:
  error_code Bind(const Endpoint& endpoint) {
    auto acceptor = std::make_shared<Acceptor>(loop_, accept_);
    const auto prepare = [this] { return url_.unix_socket ? PrepareFile() : error_code(); };
    if (const error_code error = acceptor->Bind(endpoint, options_.reuse_port, prepare))
      return error;
    url_.port = acceptor->port();
    error_code not_an_address;
    loopback_ &= asio::ip::make_address(UrlOf(endpoint).host, not_an_address).is_loopback();
    acceptor->Await();
    acceptors_.push_back(std::move(acceptor));
    return {};
  }

  error_code OpenFile(const Endpoint& endpoint) {
    if (SocketFile(url_.host) != 0 && (options_.reuse_port || NobodyListens(endpoint))) {
      unlink(url_.host.c_str());
    }
    return Bind(endpoint);
  }

  error_code PrepareFile() {
    file_ = SocketFile(url_.host);
    if (options_.mode && chmod(url_.host.c_str(), *options_.mode) != 0)
      return {errno, boost::system::system_category()};
    if (!options_.owner.empty()) owned_ = SetFileOwner(url_.host, options_.owner);
    return owned_.ok() ? error_code() : asio::error::access_denied;
  }

  // As in Go, 0.0.0.0 and :: both mean every address of both families, or of IPv4 without IPv6.
  error_code OpenAddress(const Endpoint& endpoint) {
    using asio::ip::tcp;
    if (error_code ignored; !asio::ip::make_address(url_.host, ignored).is_unspecified()) {
      return Bind(endpoint);
    }
    const error_code error = Bind(tcp::endpoint(tcp::v6(), url_.port));
    if (!error || error == asio::error::address_in_use) return error;
    return Bind(tcp::endpoint(tcp::v4(), url_.port));
  }

  // Binds each address of the name that this machine has: "localhost" is often two.
  error_code OpenName() {
    using asio::ip::tcp;
    error_code error;
    const auto results = tcp::resolver(loop_.impl().io)
                             .resolve(url_.host, "0", tcp::resolver::numeric_service, error);
    const bool any_port = url_.port == 0;
    std::vector<asio::ip::address> seen;
    for (const auto& result : results) {
      const asio::ip::address address = result.endpoint().address();
      if (std::find(seen.begin(), seen.end(), address) != seen.end()) continue;
      seen.push_back(address);
      error = Bind(tcp::endpoint(address, url_.port));
      if (error == asio::error::address_in_use && !any_port) return error;
    }
    return acceptors_.empty() ? error : error_code();
  }

  Loop& loop_;
  Url url_;
  ListenOptions options_;
  Accept accept_;
  std::vector<std::shared_ptr<Acceptor>> acceptors_;
  ino_t file_ = 0;
  Status owned_;
  bool loopback_ = true;
};
}  // namespace

Result<std::unique_ptr<Listener>> Listen(Loop& loop, const Url& url, const ListenOptions& options,
                                         Accept accept) {
  auto listener = std::make_unique<SocketListener>(loop, url, options, std::move(accept));
  if (const Status status = listener->Open(); !status.ok()) {
    return Error(status.error().code,
                 "cannot listen on " + url.Address() + ": " + status.error().message);
  }
  return std::unique_ptr<Listener>(std::move(listener));
}

std::size_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  const rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
  // Once a process has threads, each doubling of its table of descriptors stops it for tens of
  // milliseconds. So the table is grown now, for a megabyte of the kernel's memory.
  constexpr rlim_t kPrepared = 1 << 17;
  close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(std::min(most, kPrepared)) - 1));
  return most;
}
}  // namespace holdfast
