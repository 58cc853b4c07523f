#include "core/client/http_get.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/client/http2_client.h"

namespace holdfast::client {
namespace {
// Gathers the response, from either version.
class ResponseGatherer final : public Http2Client::Stream, public Connection::Handler {
 public:
  ResponseGatherer(Loop& loop, const HttpGet& get) : loop_(loop), get_(get) {}

  HttpResponse Await() {
    Timer timer(loop_, [this] { OnEnd(errors::kDeadlineExceeded); });
    timer.Set(Now() + get_.timeout);
    while (!ended_) loop_.Run();
    return std::move(response_);
  }

 private:
  void OnHeader(std::string_view name, std::string_view value) override {
    if (name == ":status") response_.status = value;
  }
  bool OnBody(std::string_view bytes) override {
    if (ended_) return true;
    response_.body += bytes;
    if (response_.body.size() > get_.max_bytes)
      OnEnd(Error(Code::kOutOfRange, "the response is too long"));
    return true;
  }
  void OnEnd(const Status& status) override {
    if (std::exchange(ended_, true)) return;
    response_.end = status;
    loop_.Stop();
  }

  void OnData(std::string_view bytes) override { OnBody(bytes); }
  void OnClosed(const Error& why) override {
    OnEnd(why.code == Code::kCancelled ? Status() : Status(why));
  }

  Loop& loop_;
  const HttpGet& get_;
  HttpResponse response_;
  bool ended_ = false;
};
}  // namespace

// With HTTP/1.0, the response ends with the connection.
HttpResponse GetOverHttp1(Loop& loop, const HttpGet& get) {
  const Url& url = get.url;
  ResponseGatherer gatherer(loop, get);
  const std::unique_ptr<Connection> connection = Dial(loop, url);
  connection->Start(gatherer, url.tls ? get.tls->Connect(ServerName(url)) : nullptr);
  connection->Write(fmt::format("GET {} HTTP/1.0\r\nHost: {}\r\n\r\n", get.path,
                                url.unix_socket ? "localhost" : url.Address()));
  HttpResponse response = gatherer.Await();
  std::string& text = response.body;
  const std::size_t blank_line = text.find("\r\n\r\n");
  if (text.starts_with("HTTP/1.") && blank_line != std::string::npos) {
    response.status = text.substr(text.find_first_of(" \r") + 1, 3);
    text.erase(0, blank_line + 4);
  } else if (response.end.ok()) {
    response.end = Error(Code::kUnavailable, "it does not speak HTTP/1");
  }
  return response;
}

HttpResponse GetOverHttp2(Loop& loop, const HttpGet& get) {
  const auto gatherer = std::make_shared<ResponseGatherer>(loop, get);
  Http2Client http2(loop, get.url, get.tls, get.timeout);
  http2.Open(gatherer, "GET", get.path, {}, kNever);
  http2.Write(*gatherer, {}, {}, /*last=*/true);
  return gatherer->Await();
}
}  // namespace holdfast::client
