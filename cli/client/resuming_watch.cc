#include "cli/client/resuming_watch.h"

#include <fmt/core.h>

#include "cli/common/console.h"
#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"

namespace holdfast::cli {
namespace {
// etcd wraps the error of a refused watch in text.
Error Refusal(const etcdserverpb::WatchResponse& response) {
  if (response.compact_revision() != 0) {
    return errors::kCompacted.Because(
        fmt::format("the history starts at revision {}", response.compact_revision()));
  }
  const std::string& reason = response.cancel_reason();
  for (const ErrorKind& kind :
       {errors::kPermissionDenied, errors::kInvalidToken, errors::kUserEmpty}) {
    if (reason.find(kind.message) != std::string::npos) return kind;
  }
  const bool quota = reason.find("ResourceExhausted") != std::string::npos;
  return {quota ? Code::kResourceExhausted : Code::kAborted, "the watch was ended", reason};
}
}  // namespace

bool IsOutage(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded ||
         error == errors::kTooManyRequests;
}

Follower::Follower(Session& session, etcdserverpb::WatchCreateRequest request,
                   std::function<void(const etcdserverpb::WatchResponse&)> on_events,
                   std::function<void(const Error&)> on_failure)
    : session_(session),
      request_(std::move(request)),
      on_events_(std::move(on_events)),
      on_failure_(std::move(on_failure)),
      retry_(session.loop, [this] { Open(); }) {
  request_.set_progress_notify(true);  // Keeps the place to resume from ahead of compaction.
  Open();
}

void Follower::Open() {
  etcdserverpb::WatchRequest request;
  *request.mutable_create_request() = request_;
  call_ = session_.client.Start(
      Method::kWatch, request.SerializeAsString(), Duration{},
      {[this](std::string_view message) { OnMessage(message); },
       [this](const Status& status) { OnEnd(status.ok() ? errors::kStopped : status.error()); }});
}

void Follower::OnMessage(std::string_view message) {
  etcdserverpb::WatchResponse response;
  if (const Status parsed = ParseMessage(message, response); !parsed.ok()) {
    return OnEnd(parsed.error());
  }
  if (response.canceled() || response.compact_revision() != 0) return OnEnd(Refusal(response));
  began_ = live_ = true;
  const std::int64_t next = response.header().revision() + 1;
  if (!response.events().empty()) {
    request_.set_start_revision(response.events().rbegin()->kv().mod_revision() + 1);
    on_events_(response);
  } else if (response.created() ? request_.start_revision() == 0
                                : next > request_.start_revision()) {
    request_.set_start_revision(next);
  }
}

void Follower::OnEnd(const Error& cause) {
  call_.reset();
  const bool relogin = cause == errors::kInvalidToken && session_.client.ForgetLogin();
  if (!began_ || !(relogin || IsOutage(cause))) return on_failure_(cause);
  if (std::exchange(live_, false) && !relogin) Complain(cause.ToString() + "; resuming the watch");
  retry_.Set(Now() + kRetryPause);
}

Renewer::Renewer(Session& session, std::int64_t lease, Duration ttl,
                 std::function<void(Instant)> on_renewal,
                 std::function<void(const Error&)> on_failure)
    : session_(session),
      lease_(lease),
      ttl_(ttl),
      on_renewal_(std::move(on_renewal)),
      on_failure_(std::move(on_failure)),
      timer_(session.loop, [this] { Renew(); }) {
  timer_.Set(Now() + ttl_ / 3);
}

void Renewer::Renew() {
  etcdserverpb::LeaseKeepAliveRequest request;
  request.set_id(lease_);
  const Instant sent = Now();
  const auto on_message = [this, sent](std::string_view message) {
    etcdserverpb::LeaseKeepAliveResponse response;
    const bool alive = ParseMessage(message, response).ok() && response.ttl() > 0;
    call_.reset();
    if (!alive) return on_failure_(errors::kLeaseNotFound.Because("it expired or was revoked"));
    timer_.Set(sent + ttl_ / 3);
    on_renewal_(sent + response.ttl() * 1s);
  };
  const auto on_end = [this](const Status& status) {
    if (!status.ok() && !IsOutage(status.error())) return on_failure_(status.error());
    timer_.Set(Now() + kRetryPause);
  };
  // Short enough to leave time for other endpoints.
  const Duration patience = std::min<Duration>(ttl_ / 5, 5s);
  call_ = session_.client.Start(Method::kLeaseKeepAlive, request.SerializeAsString(), patience,
                                {on_message, on_end});
}
}  // namespace holdfast::cli
