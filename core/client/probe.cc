#include "core/client/probe.h"

#include <utility>

namespace holdfast::client {
namespace {
using namespace std::string_view_literals;

// HTTP/2's greeting, and an empty SETTINGS frame.
constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"sv;
constexpr char kSettingsFrame = 4;
constexpr char kTlsAlert = 21;
}  // namespace

std::string ServerName(const Url& url) { return url.unix_socket ? "localhost" : url.host; }

Probe::Probe(Loop& loop, const EndpointOptions& options, std::function<void(std::string)> done)
    : done_(std::move(done)), connection_(Dial(loop, options.url)), tls_(options.url.tls) {
  connection_->Start(*this, tls_ ? options.tls->Connect(ServerName(options.url)) : nullptr);
}

// In TLS 1.3 the server judges our certificate after our handshake is over, so wait for its answer.
void Probe::OnOpen() {
  open_ = true;
  connection_->Write(kPreface);
}

void Probe::OnData(std::string_view bytes) {
  if (bytes.size() > 3 && bytes[0] == 0 && bytes[3] == kSettingsFrame) {
    Report("it failed a moment ago, but answers now");
  } else if (!tls_ && (bytes.starts_with(kTlsAlert) || bytes.find("TLS") != std::string::npos)) {
    Report("plain HTTP on a TLS port: use https://");
  } else {
    Report("it does not speak gRPC; is this a client port?");
  }
}

void Probe::OnClosed(const Error& why) {
  if (why.code == Code::kNotFound) {
    Report("connection refused");
  } else if (open_ && !tls_) {
    Report("it hung up without a word; it may expect TLS (https://), or not be a client port");
  } else if (why.code == Code::kCancelled && tls_) {
    Report("it hung up during the TLS handshake; it may speak plain HTTP (http://)");
  } else {
    Report(why.ToString());
  }
}

void Probe::Report(std::string cause) {
  connection_.reset();
  std::exchange(done_, nullptr)(std::move(cause));
}
}  // namespace holdfast::client
