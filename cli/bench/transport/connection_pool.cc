#include "cli/bench/transport/connection_pool.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <utility>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/grpc_frame.h"
#include "core/api/parse.h"
#include "core/client/grpc_headers.h"

namespace holdfast::cli::bench {
namespace {
using client::Http2Client;

// Joins a Call to its stream.
class GrpcStream final : public Http2Client::Stream, public CallListener {
 public:
  GrpcStream(Http2Client& client, CallPtr call) : client_(client), call_(std::move(call)) {}

  void Write(std::string_view message, bool last) {
    const FramePrefix prefix = PrefixFor(message.size());
    client_.Write(*this, {prefix.data(), prefix.size()}, message, last);
  }

 private:
  void OnMessage(std::string_view message) override { Write(message, /*last=*/false); }
  void OnCancel() override { client_.Cancel(*this); }

  void OnHeader(std::string_view name, std::string_view value) override {
    headers_.Add(name, value);
  }

  bool OnBody(std::string_view bytes) override {
    if (headers_.has_messages()) Deframe(bytes);
    return true;
  }

  void Deframe(std::string_view bytes) {
    if (!input_.empty()) bytes = input_.append(bytes);
    const std::size_t had = bytes.size();
    std::size_t size = 0;  // Of the next message, with its prefix.
    while (bytes.size() >= kFramePrefixBytes) {
      if (bytes[0] != 0) return Abandon("the server compressed an answer unasked");
      size = kFramePrefixBytes + MessageSizeOf(bytes);
      if (bytes.size() < size) break;
      answered_ = true;
      call_->Send(bytes.substr(kFramePrefixBytes, size - kFramePrefixBytes));
      bytes.remove_prefix(std::exchange(size, 0));
    }
    if (input_.empty()) {
      input_ = bytes;
    } else {
      input_.erase(0, had - bytes.size());
    }
    input_.reserve(size);
  }

  void OnEnd(const Status& status) override { call_->Finish(status.ok() ? FinalStatus() : status); }

  Status FinalStatus() {
    HOLDFAST_TRY(headers_.status());
    const bool unary = InfoOf(call_->info().method).shape == CallShape::kUnary;
    if (!input_.empty() || (unary && !answered_)) {
      return Error(Code::kInternal, "the answer is missing or cut off");
    }
    return {};
  }

  void Abandon(std::string why) {
    client_.Cancel(*this);
    call_->Finish(Error(Code::kInternal, std::move(why)));
  }

  Http2Client& client_;
  CallPtr call_;
  std::string input_;  // The start of a message whose rest is to come.
  bool answered_ = false;
  client::ResponseHeaders headers_;
};
}  // namespace

ConnectionPool::ConnectionPool(Loop& loop, const client::ClientOptions& options, std::size_t count)
    : loop_(loop),
      options_(options),
      timeout_text_(client::GrpcTimeout(options.timeout)),
      credentials_(WithToken(options.token)),
      connections_(std::max(count, options.endpoints.size())),
      cleanup_timer_(loop, [this] {
        std::erase_if(retired_, [](const auto& client) { return client->idle(); });
        if (!retired_.empty()) cleanup_timer_.Set(Now() + 100ms);
      }) {}

ConnectionPool::~ConnectionPool() {
  if (login_ != nullptr) login_->Cancel();
}

void ConnectionPool::AcceptLogin(std::string_view answer) {
  etcdserverpb::AuthenticateResponse response;
  if (ParseMessage(answer, response).ok()) credentials_ = WithToken(response.token());
}

Status ConnectionPool::LogIn(client::Client& client) {
  if (!options_.token.empty() || options_.user.empty()) return {};
  etcdserverpb::AuthenticateRequest request;
  request.set_name(options_.user);
  request.set_password(options_.password);
  login_request_ = request.SerializeAsString();
  const auto answer = client.Ask(Method::kAuthenticate, login_request_);
  if (!answer.ok() && answer.error() == errors::kAuthNotEnabled) return {};
  HOLDFAST_TRY(answer);
  AcceptLogin(*answer);
  return {};
}

void ConnectionPool::LogInAgain() {
  if (login_request_.empty() || (login_ != nullptr && !login_->done())) return;
  // If it fails, the load goes on failing, which is counted and comes back here.
  login_ = Start(Method::kAuthenticate, login_request_, Now() + options_.timeout,
                 {[this](std::string_view answer) { AcceptLogin(answer); }, [](const Status&) {}});
}

Http2Client& ConnectionPool::NextConnection() {
  const std::size_t index = calls_++ % connections_.size();
  std::unique_ptr<Http2Client>& connection = connections_[index];
  if (connection != nullptr && connection->usable()) return *connection;
  if (connection != nullptr) {
    // This may be inside one of its callbacks, so even an idle one goes later.
    retired_.push_back(std::move(connection));
    cleanup_timer_.Set(Now());
  }
  const Url& url = options_.endpoints[index % options_.endpoints.size()];
  connection = std::make_unique<Http2Client>(loop_, url, options_.tls, options_.dial_timeout);
  return *connection;
}

CallPtr ConnectionPool::Start(Method method, std::string request, Instant deadline,
                              LocalCall::Handlers handlers) {
  absl::InlinedVector<Http2Client::Header, 4> headers{{"content-type", "application/grpc"},
                                                      {"te", "trailers"}};
  if (deadline != kNever) headers.push_back({"grpc-timeout", timeout_text_});
  if (method != Method::kAuthenticate && !credentials_->token.empty())
    headers.push_back({"token", credentials_->token});
  auto call = std::make_shared<LocalCall>(InfoFor(method, credentials_), std::move(request),
                                          std::move(handlers));
  Http2Client& connection = NextConnection();
  const auto stream = std::make_shared<GrpcStream>(connection, call);
  connection.Open(stream, "POST", InfoOf(method).path, headers, deadline);
  call->Listen(stream);
  if (InfoOf(method).shape != CallShape::kBothStream) stream->Write(call->request(), /*last=*/true);
  return call;
}
}  // namespace holdfast::cli::bench
