#include "core/client/endpoint.h"

#include <map>
#include <utility>

#include "core/client/grpc_call.h"

namespace holdfast::client {
namespace {
class GrpcEndpoint final : public Service, private GrpcCall::Owner {
 public:
  GrpcEndpoint(Loop& loop, EndpointOptions options) : loop_(loop), options_(std::move(options)) {
    HOLDFAST_CHECK(!options_.url.tls || options_.tls != nullptr);
  }

  ~GrpcEndpoint() override {
    const auto ended = std::exchange(calls_, {});
    for (const auto& [id, open] : ended) open->Detach();
    for (const auto& [id, open] : ended) {
      open->call().Finish(Http2Client::CutOff(*open, "the endpoint was closed"));
    }
  }

  void Serve(CallPtr call) override {
    if (call->done()) return;
    const std::uint64_t id = ++last_id_;
    GrpcCall::Owner& owner = *this;
    const auto open =
        std::make_shared<GrpcCall>(loop_, owner, id, std::move(call), options_.max_unsent_bytes);
    calls_.emplace_hint(calls_.end(), id, open);
    open->call().Listen(open);
    open->Start();
  }

 private:
  // One that takes no more requests lives on in the calls that it still carries.
  std::shared_ptr<Http2Client> Connect() override {
    if (connection_ == nullptr || !connection_->usable()) {
      connection_ = std::make_shared<Http2Client>(loop_, options_.url, options_.tls,
                                                  options_.connect_timeout);
    }
    return connection_;
  }

  void Forget(std::uint64_t id) override { calls_.erase(id); }

  Loop& loop_;
  const EndpointOptions options_;
  std::shared_ptr<Http2Client> connection_;
  std::map<std::uint64_t, std::shared_ptr<GrpcCall>> calls_;
  std::uint64_t last_id_ = 0;
};
}  // namespace

std::unique_ptr<Service> OpenEndpoint(Loop& loop, EndpointOptions options) {
  return std::make_unique<GrpcEndpoint>(loop, std::move(options));
}
}  // namespace holdfast::client
