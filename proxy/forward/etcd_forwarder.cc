#include "proxy/forward/etcd_forwarder.h"

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/parse.h"
#include "core/api/wire_scan.h"
#include "proxy/forward/forwarder.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxLogins = 4096;
// A changed password stops working by then, whatever kind of token etcd gives.
constexpr Duration kLoginLife = 1min;
constexpr Duration kEtcdRetryDelay = 50ms;

// With no token, etcd would take the name in the proxy's own certificate for the caller's. It
// ignores this one while auth is off, and refuses it otherwise.
constexpr std::string_view kAnonymousToken = "anonymous";

constexpr const char* kBehind = "etcd answers from a revision before one that the proxy has shown";

// Whether etcd may answer the call from the state of a member that lags.
bool MayBeSerializable(const Call& call) {
  const Method method = call.info().method;
  if (method == Method::kTxn) return !IsWrite(method, call.request());
  return (method == Method::kRange || method == Method::kRangeStream) &&
         wire::FindNumber(call.request(), etcdserverpb::RangeRequest::kSerializableFieldNumber) !=
             0;
}

bool IsStale(const Error& error) {
  return error == errors::kInvalidToken || error == errors::kUserEmpty ||
         error.message == "etcdserver: revision of auth store is old";
}
}  // namespace

void EtcdForwarder::Forward(BufferedCall buffered) {
  if (static_cast<std::size_t>(places_.use_count()) > feed::kMaxCalls) {
    return buffered.call()->Finish(
        errors::kTooManyRequests.Because("too many calls wait for etcd"));
  }
  waiting_.push_back(std::make_shared<Job>(Job{std::move(buffered), env_.now()}));
  waiting_.back()->place = places_;
}

void EtcdForwarder::Turn() {
  for (JobPtr& job : std::exchange(waiting_, {})) {
    if (!TrySend(job)) waiting_.push_back(std::move(job));
  }
}

bool EtcdForwarder::TrySend(const JobPtr& job) {
  const CallPtr call = job->buffered.call();
  Service* etcd = upstream_.etcd();
  const bool held =
      etcd == nullptr || !upstream_.responsive() || (!upstream_.healthy() && NeedsMajority(*call));
  if (!upstream_.server()->etcd) call->Finish(errors::kLeaderChanged.Because("etcd was replaced"));
  if (held && upstream_.outage()) call->Finish(upstream_.OutageError(*call));
  if (env_.clock.Reached(job->arrived + kLongestWait)) {
    call->Finish(errors::kTimedOut.Because(job->behind ? kBehind : ""));
  }
  if (call->done()) return true;
  if (held || !env_.clock.Reached(job->not_before)) return false;

  auto credentials = CredentialsFor(*job, *etcd);
  if (!credentials.ok()) {
    call->Finish(credentials.error());
    return true;
  }
  if (*credentials == nullptr) return false;
  CallInfo info = call->info();
  const bool masked = (*credentials)->token.empty() && upstream_.server()->url.tls &&
                      info.method != Method::kAuthenticate;
  info.credentials = masked ? WithToken(std::string(kAnonymousToken)) : std::move(*credentials);

  if (InfoOf(info.method).shape == CallShape::kBothStream) job->place.reset();

  LocalCall::Handlers handlers;
  // A balancer, or an etcd that refuses Status, hides from the selector that a member lags.
  const Revision least = MayBeSerializable(*call) ? upstream_.shown() : Revision();
  job->behind = false;
  job->announced = job->bytes_to_come = 0;
  handlers.message = [this, job, call, least](std::string_view message) {
    if (Admit(*job, message, message.size(), least)) call->Send(message);
  };
  handlers.shared_message = [this, job, call, least](std::string_view head,
                                                     const SharedBytes& tail) {
    const std::string_view start = head.empty() ? tail.view() : head;
    if (Admit(*job, start, head.size() + tail.size(), least)) call->Send(head, tail);
  };
  handlers.finish = [this, alive = std::weak_ptr(alive_), job, masked](const Status& status) {
    const Status end = job->behind ? errors::kUnhealthy.Because(kBehind) : status;
    if (end.ok() || alive.expired()) return job->buffered.call()->Finish(end);
    OnError(job, end.error(), masked);
  };
  handlers.has_room = [call] { return call->HasRoom(); };
  handlers.announce = [job](std::size_t size) { job->announced = size; };
  const auto inner =
      std::make_shared<LocalCall>(std::move(info), call->request(), std::move(handlers));
  call->Listen(std::make_shared<ForwardingListener>(inner));
  etcd->Serve(inner);
  job->buffered.Replay();
  return true;
}

bool EtcdForwarder::Admit(Job& job, std::string_view start, std::size_t size, Revision least) {
  if (job.behind) return false;
  // Only the first part of a message has its header.
  if (job.bytes_to_come == 0) {
    Call& call = *job.buffered.call();
    const Revision revision = wire::HeaderOf(start).revision;
    job.behind = !job.answered && revision != Revision() && revision < least;
    if (job.behind) return false;
    job.answered = true;
    const Method method = call.info().method;
    if (InfoOf(method).shape == CallShape::kUnary || method == Method::kWatch) {
      upstream_.Show(revision);
    }
    job.bytes_to_come = std::exchange(job.announced, 0);
    if (job.bytes_to_come > 0) call.Announce(job.bytes_to_come);
  }
  job.bytes_to_come -= std::min(size, job.bytes_to_come);
  return true;
}

Result<std::shared_ptr<const Credentials>> EtcdForwarder::CredentialsFor(Job& job, Service& etcd) {
  const Credentials& shown = *job.buffered.call()->info().credentials;
  if (!shown.token.empty() || shown.user.empty()) return WithToken(shown.token);
  if (!job.login) {
    if (logins_.size() >= kMaxLogins) {
      std::erase_if(logins_, [](const auto& entry) { return entry.second->query->done(); });
      if (logins_.size() >= kMaxLogins) return errors::kTooManyRequests.Because("too many logins");
    }
    std::shared_ptr<Login>& login = logins_[{shown.user, shown.password}];
    if (!login || (login->query->done() && env_.now() > login->asked + kLoginLife)) {
      std::string request;
      wire::AppendBytes(request, 1, shown.user);
      wire::AppendBytes(request, 2, shown.password);
      login = std::make_shared<Login>(Login{
          env_.NewCall(Method::kAuthenticate, env_.anonymous, std::move(request)), env_.now()});
      etcd.Serve(login->query);
    }
    job.login = login;
  }
  const auto query = job.login->query;
  if (!query->done()) return std::shared_ptr<const Credentials>();
  if (query->status().ok()) {
    etcdserverpb::AuthenticateResponse answer;
    HOLDFAST_TRY(ParseMessage(query->answer(), answer));
    return WithToken(answer.token());
  }
  const Error& error = query->status().error();
  if (error == errors::kAuthNotEnabled) return WithToken("");
  ForgetLogin(job);
  if (error.code != Code::kUnavailable) return error;
  env_.clock.Reached(job.not_before = env_.now() + kEtcdRetryDelay);
  return std::shared_ptr<const Credentials>();
}

void EtcdForwarder::ForgetLogin(Job& job) {
  const Credentials& shown = *job.buffered.call()->info().credentials;
  const auto it = logins_.find({shown.user, shown.password});
  if (it != logins_.end() && it->second == job.login) logins_.erase(it);
  job.login.reset();
}

void EtcdForwarder::OnError(const JobPtr& job, Error error, bool masked) {
  Call& call = *job->buffered.call();
  const bool fresh = !job->answered && InfoOf(call.info().method).shape != CallShape::kBothStream;
  const bool reads = IdempotencyOf(call.info().method, call.request()) == Idempotency::kIdempotent;
  bool again = error == errors::kNotSent || (reads && error.code == Code::kUnavailable);
  if (job->login && IsStale(error)) {
    ForgetLogin(*job);
    again = !std::exchange(job->logged_in_again, true);
  }
  if (again && fresh && !upstream_.outage()) {
    job->not_before = env_.now() + kEtcdRetryDelay;
    waiting_.push_back(job);
    return env_.wake();
  }
  if (masked && error == errors::kInvalidToken) error = errors::kUserEmpty;
  const bool unary = InfoOf(call.info().method).shape == CallShape::kUnary;
  if (unary && !reads && error == errors::kConnectionLost) {
    error = errors::kTimedOut.Because("it may have been applied: " + error.ToString());
  }
  if (error.code == Code::kUnimplemented) error.detail = "this proxy's upstream is etcd";
  call.Finish(error);
}
}  // namespace holdfast::proxy
