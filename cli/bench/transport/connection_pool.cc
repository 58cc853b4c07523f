#include "cli/bench/transport/connection_pool.h"

#include <algorithm>

#include "cli/bench/transport/channel.h"
#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/parse.h"

namespace holdfast::cli::bench {
ConnectionPool::ConnectionPool(Loop& loop, const client::ClientOptions& options, std::size_t count)
    : options_(options), credentials_(WithToken(options.token)) {
  for (std::size_t i = 0; i < std::max(count, options.endpoints.size()); ++i) {
    const Url& url = options.endpoints[i % options.endpoints.size()];
    channels_.push_back(std::make_unique<Channel>(loop, options, url));
  }
}

ConnectionPool::~ConnectionPool() {
  if (login_ != nullptr) login_->Cancel();
}

bool ConnectionPool::uses_password() const {
  return options_.token.empty() && !options_.user.empty();
}

std::string ConnectionPool::LoginMessage() const {
  etcdserverpb::AuthenticateRequest request;
  request.set_name(options_.user);
  request.set_password(options_.password);
  return request.SerializeAsString();
}

void ConnectionPool::AcceptLogin(std::string_view answer) {
  etcdserverpb::AuthenticateResponse response;
  if (ParseMessage(answer, response).ok()) credentials_ = WithToken(response.token());
}

Status ConnectionPool::LogIn(client::Client& client) {
  if (!uses_password()) return {};
  const auto answer = client.Ask(Method::kAuthenticate, LoginMessage());
  if (!answer.ok() && answer.error() == errors::kAuthNotEnabled) return {};
  HOLDFAST_TRY(answer);
  AcceptLogin(*answer);
  return {};
}

void ConnectionPool::LogInAgain() {
  if (!uses_password() || (login_ != nullptr && !login_->done())) return;
  // If it fails, the load goes on failing, which is counted and comes back here.
  login_ = Start(Method::kAuthenticate, LoginMessage(), Now() + options_.timeout,
                 {[this](std::string_view answer) { AcceptLogin(answer); }, [](const Status&) {}});
}

CallPtr ConnectionPool::Start(Method method, std::string request, Instant deadline,
                              feed::LocalCall::Handlers handlers) {
  CallInfo info = feed::InfoFor(
      method, method == Method::kAuthenticate ? std::make_shared<Credentials>() : credentials_);
  info.deadline = deadline;
  auto call =
      std::make_shared<feed::LocalCall>(std::move(info), std::move(request), std::move(handlers));
  channels_[next_channel_++ % channels_.size()]->Serve(call);
  return call;
}
}  // namespace holdfast::cli::bench
