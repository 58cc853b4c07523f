#include "cli/client/resuming_watch.h"

#include <fmt/core.h>

#include "cli/common/console.h"
#include "core/api/errors.h"

namespace holdfast::cli {
namespace {
// etcd wraps the error of a refused watch in text.
Error CancellationError(const etcdserverpb::WatchResponse& response) {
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

ResumingWatch::ResumingWatch(Session& session, etcdserverpb::WatchCreateRequest request,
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

void ResumingWatch::Open() {
  etcdserverpb::WatchRequest request;
  *request.mutable_create_request() = request_;
  call_ = session_.client.Start(
      Method::kWatch, request.SerializeAsString(), Duration{},
      {[this](std::string_view message) { OnMessage(message); },
       [this](const Status& status) { OnEnd(status.ok() ? errors::kStopped : status.error()); }});
}

void ResumingWatch::OnMessage(std::string_view message) {
  etcdserverpb::WatchResponse response;
  if (const Status parsed = ParseMessage(message, response); !parsed.ok()) {
    return OnEnd(parsed.error());
  }
  if (response.canceled() || response.compact_revision() != 0)
    return OnEnd(CancellationError(response));
  ever_created_ = connected_ = true;
  const std::int64_t next = response.header().revision() + 1;
  if (!response.events().empty()) {
    OnEvents(response);
  } else if (response.created() ? request_.start_revision() == 0
                                : next > request_.start_revision()) {
    request_.set_start_revision(next);
  }
}

// The last revision of a fragment may go on in the next one, so it is held back.
void ResumingWatch::OnEvents(etcdserverpb::WatchResponse& response) {
  const std::int64_t last = response.events().rbegin()->kv().mod_revision();
  for (mvccpb::Event& event : *response.mutable_events()) *unfinished_.Add() = std::move(event);
  if (response.fragment() && unfinished_[0].kv().mod_revision() == last) return;
  response.clear_events();
  for (mvccpb::Event& event : std::exchange(unfinished_, {})) {
    const bool held = response.fragment() && event.kv().mod_revision() == last;
    *(held ? unfinished_.Add() : response.add_events()) = std::move(event);
  }
  request_.set_start_revision(response.events().rbegin()->kv().mod_revision() + 1);
  on_events_(response);
}

void ResumingWatch::OnEnd(const Error& cause) {
  call_.reset();
  unfinished_.Clear();
  const bool relogin = cause == errors::kInvalidToken && session_.client.ForgetLogin();
  if (!ever_created_ || !(relogin || IsOutage(cause))) return on_failure_(cause);
  if (std::exchange(connected_, false) && !relogin)
    Complain(cause.ToString() + "; resuming the watch");
  retry_.Set(Now() + kRetryPause);
}
}  // namespace holdfast::cli
