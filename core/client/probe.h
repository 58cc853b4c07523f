#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/client/endpoint.h"
#include "core/io/connection.h"

namespace holdfast::client {
// Finds out why gRPC could not connect, which gRPC does not say, by dialling once more with our own
// sockets and TLS. That also shows the server a proper alert, so its log names the cause too.
class Probe : private Connection::Handler {
 public:
  // `done` is called once, from the loop, and may destroy the probe. The caller times it.
  Probe(Loop& loop, const EndpointOptions& options, std::function<void(std::string cause)> done);

 private:
  void OnOpen() override;
  void OnData(std::string_view bytes) override;
  void OnClosed(const Error& why) override;
  void Report(std::string cause);

  std::function<void(std::string)> done_;
  std::unique_ptr<Connection> connection_;
  bool tls_;
  bool open_ = false;
};

// The name that the certificate of the server at `url` must cover.
std::string ServerName(const Url& url);
}  // namespace holdfast::client
