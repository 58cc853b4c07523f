#include "core/client/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/local_call.h"
#include "core/api/wire_scan.h"

namespace holdfast::client {
namespace {
// It goes by the method alone, and so takes every transaction and alarm for a write.
bool SafeToRepeat(Method method) { return InfoOf(method).idempotency == Idempotency::kIdempotent; }

bool EndpointsFault(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded;
}
}  // namespace

class Client::Attempt final : public Client::Pending {
 public:
  Attempt(Client& client, Method method, std::string request, Duration timeout, Handlers handlers)
      : client_(client),
        method_(method),
        request_(std::move(request)),
        timeout_(timeout),
        handlers_(std::move(handlers)) {
    Proceed();
  }
  ~Attempt() override { call_->Cancel(); }

 private:
  void Proceed() {
    if (client_.credentials_ == nullptr) return LogIn();
    // The handlers are copied, as they may destroy this.
    Send(method_, request_, client_.credentials_,
         {[this, on_message = handlers_.on_message](std::string_view message) {
            answered_ = true;
            on_message(message);
          },
          [this](const Status& status) { OnEnd(method_, status); }});
  }

  void LogIn() {
    etcdserverpb::AuthenticateRequest request;
    request.set_name(client_.options_.user);
    request.set_password(client_.options_.password);
    logged_in_ = true;
    Send(Method::kAuthenticate, request.SerializeAsString(), WithToken(""),
         {[this](std::string_view message) {
            etcdserverpb::AuthenticateResponse response;
            static_cast<void>(response.ParseFromString(std::string(message)));
            client_.credentials_ = WithToken(response.token());
          },
          [this](const Status& status) {
            if (!status.ok() && status.error() != errors::kAuthNotEnabled) {
              return OnEnd(Method::kAuthenticate, status);
            }
            if (client_.credentials_ == nullptr) client_.credentials_ = WithToken("");
            Proceed();
          }});
  }

  void Send(Method method, const std::string& request,
            std::shared_ptr<const Credentials> credentials, LocalCall::Handlers handlers) {
    CallInfo info = InfoFor(method, std::move(credentials));
    info.require_leader = timeout_ == Duration{};
    if (!info.require_leader) info.deadline = Now() + timeout_;
    if (method == Method::kRange &&
        wire::FindNumber(request, etcdserverpb::RangeRequest::kSerializableFieldNumber) == 0) {
      info.freshness = client_.freshness_;
    }
    const bool streams = InfoOf(method).shape == CallShape::kBothStream;
    call_ = std::make_shared<LocalCall>(info, streams ? "" : request, std::move(handlers));
    client_.last_used_ = endpoint_ = client_.current_;
    client_.endpoints_[endpoint_]->Serve(call_);
    if (streams) call_->Deliver(request);
  }

  void OnEnd(Method method, Status status) {
    if (!status.ok()) {
      const Error& error = status.error();
      if (error == errors::kInvalidToken && !answered_ && !logged_in_ && client_.ForgetLogin()) {
        return Proceed();
      }
      if (EndpointsFault(error)) {
        client_.current_ = (endpoint_ + 1) % client_.endpoints_.size();
        if (!answered_ && (error == errors::kNotSent || SafeToRepeat(method))) {
          Remember(error);
          if (++failures_ < client_.endpoints_.size()) return Proceed();
          status = *failure_;
        }
      }
    }
    const auto on_end = handlers_.on_end;
    on_end(status);
  }

  // What an endpoint said tells more than the silence of the others.
  void Remember(const Error& error) {
    if (!failure_ || error != errors::kNotSent) {
      failure_ = error;
      failed_at_ = endpoint_;
    } else if (*failure_ == errors::kNotSent) {
      failure_->detail += "; " + error.detail;
    }
    client_.last_used_ = failed_at_;
  }

  Client& client_;
  Method method_;
  std::string request_;
  Duration timeout_;
  Handlers handlers_;
  CallPtr call_;
  std::size_t endpoint_ = 0;
  std::size_t failures_ = 0;
  std::optional<Error> failure_;
  std::size_t failed_at_ = 0;
  bool answered_ = false;
  bool logged_in_ = false;
};

Client::Client(Loop& loop, ClientOptions options) : loop_(loop), options_(std::move(options)) {
  HOLDFAST_CHECK(!options_.endpoints.empty());
  for (const Url& url : options_.endpoints) {
    endpoints_.push_back(OpenEndpoint(loop, {url, options_.tls, options_.dial_timeout}));
  }
  if (!ForgetLogin()) credentials_ = WithToken(options_.token);
}

bool Client::ForgetLogin() {
  if (options_.user.empty() || !options_.token.empty()) return false;
  credentials_ = nullptr;
  return true;
}

std::unique_ptr<Client::Pending> Client::Start(Method method, std::string request, Duration timeout,
                                               Handlers handlers) {
  return std::make_unique<Attempt>(*this, method, std::move(request), timeout, std::move(handlers));
}

Result<std::string> Client::Await(Method method, std::string request, Duration timeout) {
  std::optional<Result<std::string>> answer;
  const auto settle = [&](auto outcome) {
    if (!answer) answer.emplace(std::move(outcome));
    loop_.Stop();
  };
  const auto pending =
      Start(method, std::move(request), timeout,
            {[&](std::string_view message) { settle(std::string(message)); },
             [&](const Status& status) {
               settle(status.ok() ? Error(Code::kInternal, "no answer was sent") : status.error());
             }});
  while (!answer) loop_.Run();
  return std::move(*answer);
}

Result<std::string> Client::Ask(Method method, std::string request) {
  auto answer = Await(method, std::move(request), options_.timeout);
  if (answer.ok() || !EndpointsFault(answer.error()) || answer.error() == errors::kNotSent)
    return answer;
  return Explain(method, answer.error());
}

// Status is answered without a quorum, and says whether the member knows of a leader.
Error Client::Explain(Method method, const Error& error) {
  const std::string url = options_.endpoints[last_used_].ToString();
  std::string cause = error.detail;
  if (error != errors::kConnectionLost) {
    ClientOptions alone = options_;
    alone.endpoints = {options_.endpoints[last_used_]};
    alone.user.clear();
    Client prober(loop_, std::move(alone));
    if (credentials_ != nullptr) prober.credentials_ = credentials_;
    const auto answer = prober.Await(Method::kStatus, "", std::min<Duration>(options_.timeout, 2s));
    etcdserverpb::StatusResponse status;
    if (answer.ok() && status.ParseFromString(*answer) && status.leader() == 0) {
      cause = "no quorum: the member knows of no leader, so a majority is down or out of its reach";
    } else if (cause.empty() && answer.ok()) {
      cause = "the member knows of a leader, but the cluster is too slow or is losing its quorum";
    } else if (cause.empty()) {
      cause = answer.error().code == Code::kDeadlineExceeded
                  ? "it is connected, but has stopped answering or cannot reach a quorum"
                  : answer.error().ToString();
    }
  }
  const bool doubtful = !SafeToRepeat(method) && error != errors::kNoLeader;
  return {
      error.code, error.message,
      fmt::format("{}: {}{}", url, cause, doubtful ? "; the change may or may not be made" : "")};
}
}  // namespace holdfast::client
