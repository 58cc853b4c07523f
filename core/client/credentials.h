#pragma once
#include <grpcpp/security/credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "tls/context.h"

// TLS for one gRPC connection. Private to this module.
namespace holdfast::client {
// The certificates that the server showed, kept to be judged again when our trust changes.
class ShownChain {
 public:
  void Set(std::string pem) {
    const std::lock_guard lock(mutex_);
    pem_ = std::move(pem);
  }
  // Empty before the handshake, and when servers are not verified.
  [[nodiscard]] std::string pem() const {
    const std::lock_guard lock(mutex_);
    return pem_;
  }

 private:
  mutable std::mutex mutex_;
  std::string pem_;
};

// From the context's latest files. gRPC does the handshake, and fills in `shown` on its own thread.
std::shared_ptr<grpc::ChannelCredentials> TlsCredentials(
    std::shared_ptr<const tls::Context> context, const std::string& host,
    std::shared_ptr<ShownChain> shown);
}  // namespace holdfast::client
