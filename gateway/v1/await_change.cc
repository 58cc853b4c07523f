// GET /v1/kv?after=N, which watches the keys that it is about to read.
#include <algorithm>
#include <limits>

#include "core/api/errors.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
// A Service that is catching up may not answer a request for progress, or may answer too little.
constexpr Duration kProgressPause = 100ms;

CallInfo WaitingCaller(Exchange& exchange, bool stale) {
  CallInfo caller = CallerOf(exchange);
  // A member that is cut off would otherwise never answer.
  caller.require_leader = caller.require_leader || !stale;
  return caller;
}

// The client's bound, for a copy that must also have reached `revision`. If it gave none, the read
// is linearizable whatever a proxy's default.
Freshness BoundFrom(const Arguments& arguments, std::int64_t revision) {
  Freshness bound = arguments.Bound();
  if (bound.given()) bound.min_revision = std::max(bound.min_revision, Revision(revision));
  return bound;
}

// The call holds it, and drops it when the wait is over.
class ChangeWaiter {
 public:
  ChangeWaiter(V1Call& call, pb::RangeRequest read, std::int64_t after,
               std::function<void()> answer)
      : call_(call),
        read_(std::move(read)),
        answer_(std::move(answer)),
        unchanged_through_(after),
        reader_(call.backend(), call.exchange()),
        watch_(call.backend(), WaitingCaller(call.exchange(), read_.serializable())),
        timer_(call.backend().loop, [this] { OnTimer(); }) {
    if (const auto wait = call.arguments().Time("wait")) deadline_ = Now() + *wait;
    pb::RangeRequest count = read_;
    count.clear_separator();
    count.set_count_only(true);
    reader_.set_freshness(BoundFrom(call.arguments(), after));
    reader_.Ask<pb::RangeResponse>(Method::kRange, count, [this](const auto& found) {
      if (found.ok()) return Watch(found->header().revision());
      Fail(found.error() == errors::kFutureRevision
               ? errors::kFutureRevision.Because("the cluster is behind after or min_revision")
               : found.error());
    });
  }

 private:
  void Watch(std::int64_t revision) {
    if (unchanged_through_ > revision && !read_.serializable()) {
      return Fail(errors::kFutureRevision.Because("the cluster is at " + std::to_string(revision)));
    }
    arrived_at_ = revision;
    watch_.Watch(CreateWatch(read_.key(), read_.range_end(), unchanged_through_ + 1),
                 {[this](const pb::WatchResponse& head, std::string_view) {
                    OnChange(head.header().revision());
                    return true;
                  },
                  [this](const pb::WatchResponse& head) { OnResponse(head); },
                  [this](const Error& error) { Fail(error); }});
    timer_.Set(deadline_ == kNever ? kNever : std::max(deadline_, Now() + kProgressPause));
  }

  void OnResponse(const pb::WatchResponse& head) {
    if (head.compact_revision() != 0) return OnChange(head.compact_revision());
    if (!head.created()) {
      unchanged_through_ = std::max(unchanged_through_, head.header().revision());
    } else if (unchanged_through_ < arrived_at_) {
      AskForProgress();
    }
    if (unchanged_through_ >= arrived_at_) timer_.Set(deadline_);
  }

  void AskForProgress() {
    pb::WatchRequest request;
    request.mutable_progress_request();
    watch_.Send(request);
  }

  // A copy that has reached `revision` has the change.
  void OnChange(std::int64_t revision) {
    call_.service().set_freshness(BoundFrom(call_.arguments(), std::max(revision, arrived_at_)));
    changed_ = true;
    watch_.Cancel();
    timer_.Set(Now());
  }

  void OnTimer() {
    if (changed_) {
      const auto answer = std::move(answer_);
      call_.Hold(nullptr);
      return answer();
    }
    // "Nothing has changed" must hold for every write that came before the request.
    if (unchanged_through_ >= arrived_at_) {
      Exchange& exchange = call_.exchange();
      AddAge(exchange, reader_.staleness());
      exchange.AddHeader("holdfast-revision", std::to_string(unchanged_through_));
      exchange.Respond(304, {}, {});
      return call_.Hold(nullptr);
    }
    if (Now() > deadline_ + kHttpTimeout) {
      return Fail(errors::kTimedOut.Because("the history could not be read in time"));
    }
    timer_.Set(Now() + kProgressPause);
    AskForProgress();
  }

  void Fail(const Error& error) {
    watch_.Cancel();
    timer_.Set(kNever);
    call_.Refuse(error);
  }

  V1Call& call_;
  const pb::RangeRequest read_;
  std::function<void()> answer_;
  std::int64_t unchanged_through_;
  std::int64_t arrived_at_ = 0;  // The store's revision when the request came.
  Instant deadline_ = kNever;
  bool changed_ = false;
  ServiceClient reader_;
  ServiceClient watch_;
  Timer timer_;
};
}  // namespace

void AwaitChange(V1Call& call, const pb::RangeRequest& read, std::function<void()> answer) {
  const std::optional<std::int64_t> after = call.arguments().Number("after");
  if (!after && call.arguments().Time("wait")) {
    return call.Refuse({400, "wait needs after, the revision that you have seen"});
  }
  if (after && read.revision() != 0) {
    return call.Refuse({400,
                        "after waits for a newer revision, so it cannot go with a past one "
                        "or a cursor"});
  }
  if (after.value_or(0) == 0) return answer();
  if (*after == std::numeric_limits<std::int64_t>::max()) {
    return call.Refuse(Error(errors::kFutureRevision));
  }
  call.Hold(std::make_shared<ChangeWaiter>(call, read, *after, std::move(answer)));
}
}  // namespace holdfast::gateway
