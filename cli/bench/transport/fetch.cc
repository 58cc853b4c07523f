// In plain text this speaks HTTP/1.0, whose answer ends with the connection. With TLS it speaks
// HTTP/2, as that is all that a client's context offers.
#include "cli/bench/transport/fetch.h"

#include <fmt/core.h>

#include <optional>

#include "cli/bench/transport/http2_client.h"
#include "core/api/errors.h"
#include "core/base/logger.h"

namespace holdfast::cli::bench {
namespace {
constexpr std::size_t kMaxBytes = std::size_t{16} << 20;

// Gathers the response, from either version.
class Response final : public Http2Client::Stream, public Connection::Handler {
 public:
  explicit Response(Loop& loop) : loop_(loop) {}

  Result<std::string> Await(Duration timeout) {
    Timer timer(loop_, [this] { OnEnd(errors::kDeadlineExceeded); });
    timer.Set(Now() + timeout);
    while (!result_) loop_.Run();
    HOLDFAST_TRY(*result_);
    if (status_ != "200") return Error(Code::kUnavailable, "HTTP status " + Quoted(status_));
    return std::move(body_);
  }

 private:
  void OnHeader(std::string_view name, std::string_view value) override {
    if (name == ":status") status_ = value;
  }

  void OnBody(std::string_view bytes) override {
    if (body_.size() > kMaxBytes) return OnEnd(Error(Code::kOutOfRange, "the page is too long"));
    body_ += bytes;
  }

  void OnEnd(const Status& status) override {
    if (!result_) result_ = status;
    loop_.Stop();
  }

  void OnData(std::string_view bytes) override { OnBody(bytes); }

  void OnClosed(const Error& why) override {
    if (why.code != Code::kCancelled) return OnEnd(why);
    const std::size_t blank_line = body_.find("\r\n\r\n");
    if (!body_.starts_with("HTTP/1.") || blank_line == std::string::npos) {
      return OnEnd(Error(Code::kUnavailable, "it does not speak HTTP/1"));
    }
    status_ = body_.substr(body_.find_first_of(" \r") + 1, 3);
    body_.erase(0, blank_line + 4);
    OnEnd({});
  }

  Loop& loop_;
  std::string status_;
  std::string body_;
  std::optional<Status> result_;
};
}  // namespace

Result<std::string> Fetch(Loop& loop, const client::ClientOptions& options, const Url& url,
                          std::string_view path) {
  const auto response = std::make_shared<Response>(loop);
  if (!url.tls) {
    const std::unique_ptr<Connection> connection = Dial(loop, url);
    connection->Start(*response, nullptr);
    connection->Write(fmt::format("GET {} HTTP/1.0\r\nHost: {}\r\n\r\n", path,
                                  url.unix_socket ? "localhost" : url.Address()));
    return response->Await(options.timeout);
  }
  if (options.tls == nullptr) {
    return Error(Code::kInvalidArgument, "https needs the endpoints to use TLS too");
  }
  Http2Client client(loop, options, url);
  client.Open(response, "GET", path, {}, kNever);
  client.Write(*response, {}, {}, /*last=*/true);
  return response->Await(options.timeout);
}
}  // namespace holdfast::cli::bench
