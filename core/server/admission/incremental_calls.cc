#include "core/server/admission/incremental_calls.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
// How often the calls that wait behind others are checked.
constexpr Duration kCheckInterval = 100ms;

class WakeOnRoom : public CallListener {
 public:
  explicit WakeOnRoom(const ServingView& member) : member_(member) {}
  void OnRoom() override { member_.Wake(); }
  void OnCancel() override { member_.Wake(); }

 private:
  const ServingView& member_;
};

class GarbageCollectionWait : public IncrementalCall {
 public:
  GarbageCollectionWait(const Store& store, std::string message)
      : store_(store), message_(std::move(message)) {}
  void Step(Call& call) override {
    if (!store_.keys->has_garbage() && !store_.keys->collection_put_off()) call.Reply(message_);
  }
  bool only_waits() const override { return true; }
  bool applied() const override { return !message_.empty(); }
  void EndApplied(Call& call) override { call.Reply(message_); }

 private:
  const Store& store_;
  std::string message_;
};

bool Streams(const Request& request) { return InfoOf(request.method()).shape != CallShape::kUnary; }
}  // namespace

IncrementalCallScheduler::~IncrementalCallScheduler() {
  for (const auto& [user, calls] : by_user_) {
    for (const Running& running : calls) running.request.call->Listen(nullptr);
  }
}

void IncrementalCallScheduler::Add(Request request, std::unique_ptr<IncrementalCall> work) {
  std::list<Running>& calls = by_user_[request.who().user];
  if (calls.size() >= (request.who().root ? kMaxOfRoot : kMaxOfUser)) {
    if (work->applied()) return work->EndApplied(*request.call);
    return request.call->Finish(errors::kTooManyRequests.Because("too many large reads are open"));
  }
  member_.meter.Enter(*request.call, CallStage::kBetweenSlices);
  request.call->Listen(std::make_shared<WakeOnRoom>(member_));
  calls.push_back({std::move(request), std::move(work), member_.now, member_.now});
  member_.Wake();
}

Instant IncrementalCallScheduler::Turn() {
  const bool check_all = member_.now >= next_check_;
  if (check_all) next_check_ = member_.now + kCheckInterval;
  bool more = false;
  for (auto user = by_user_.begin(); user != by_user_.end();) {
    more |= Turn(user->second, check_all);
    user = user->second.empty() ? by_user_.erase(user) : std::next(user);
  }
  if (paced_steps_ >= kStepsBetweenRests) {
    paced_steps_ = 0;
    rest_ends_ = member_.now + member_.RestFor({});
  }
  if (more) return member_.now;
  if (by_user_.empty()) return kNever;
  return member_.now < rest_ends_ ? std::min(rest_ends_, next_check_) : next_check_;
}

bool IncrementalCallScheduler::Paced(const Running& running) const {
  return running.steps > kUnpacedSteps && member_.RestFor(running.began) > Duration();
}

bool IncrementalCallScheduler::Ready(Running& running) {
  Call& call = *running.request.call;
  IncrementalCall& work = *running.work;
  if (work.applied() ? call.done() : !authorizer_.Review(running.request)) return false;
  const bool stalled = (Streams(running.request) || work.sends_early()) && !call.HasRoom();
  if (stalled && member_.now - running.last_progress > kMaxStall) {
    call.Finish(errors::kDeadlineExceeded.Because("the client read nothing for a minute"));
  }
  if (!call.done()) work.Check(call);
  if (!work.only_waits())
    member_.meter.Enter(call, stalled ? CallStage::kClient : CallStage::kBetweenSlices);
  if (stalled) return false;
  running.last_progress = member_.now;
  if (work.only_waits() && !call.done()) work.Step(call);
  const bool resting = member_.now < rest_ends_ && Paced(running);
  return !work.only_waits() && !call.done() && !resting;
}

bool IncrementalCallScheduler::Turn(std::list<Running>& calls, bool check_all) {
  std::vector<Running*> active;
  const std::uint64_t work_limit = WorkCounter::count() + kWorkOfUser;
  auto next = calls.begin();
  const auto fill = [&](bool all) {
    while (next != calls.end() && (all || active.size() < kMaxActive)) {
      if (Ready(*next) && active.size() < kMaxActive) active.push_back(&*next);
      next = next->request.call->done() ? calls.erase(next) : std::next(next);
    }
  };
  fill(check_all);
  const bool any = !active.empty();
  for (std::size_t steps = 0;
       steps < kStepsOfUser && !active.empty() && WorkCounter::count() < work_limit; ++steps) {
    const auto longest_waiting = std::ranges::min_element(active, {}, &Running::last_step);
    Running& running = **longest_waiting;
    active.erase(longest_waiting);
    running.last_step = ++steps_;
    ++running.steps;
    if (Paced(running)) ++paced_steps_;
    Call& call = *running.request.call;
    member_.meter.TimeSlice(call, [&] { running.work->Step(call); });
    if (call.done()) fill(/*all=*/false);
  }
  return any;
}

void IncrementalCallScheduler::RedirectAll(const std::string& reason) {
  for (const auto& [user, calls] : by_user_) {
    for (const Running& running : calls) {
      Call& call = *running.request.call;
      running.work->applied() ? running.work->EndApplied(call) : member_.Redirect(call, reason);
    }
  }
}

std::unique_ptr<IncrementalCall> AwaitGarbageCollection(const Store& store, std::string message) {
  return std::make_unique<GarbageCollectionWait>(store, std::move(message));
}
}  // namespace holdfast
