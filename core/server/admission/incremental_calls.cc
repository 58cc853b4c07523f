#include "core/server/admission/incremental_calls.h"

#include "core/api/errors.h"

namespace holdfast {
namespace {
class WakeOnRoom : public CallListener {
 public:
  explicit WakeOnRoom(Consensus& consensus) : consensus_(consensus) {}
  void OnRoom() override { consensus_.Wake(); }

 private:
  Consensus& consensus_;
};

class GarbageCollectionWait : public IncrementalCall {
 public:
  GarbageCollectionWait(const Store& store, std::string message)
      : store_(store), message_(std::move(message)) {}
  void Step(Call& call) override {
    if (!store_.keys->has_garbage()) call.Reply(message_);
  }
  bool only_waits() const override { return true; }
  const std::string* applied_answer() const override {
    return message_.empty() ? nullptr : &message_;
  }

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
  if (calls.size() >= kMaxOfUser) {
    if (const std::string* answer = work->applied_answer()) return request.call->Reply(*answer);
    return request.call->Finish(errors::kTooManyRequests.Because("too many large reads are open"));
  }
  request.call->Listen(std::make_shared<WakeOnRoom>(member_.consensus));
  calls.push_back({std::move(request), std::move(work), member_.now});
  member_.consensus.Wake();
}

bool IncrementalCallScheduler::Turn() {
  bool more = false;
  for (auto user = by_user_.begin(); user != by_user_.end();) {
    more |= Turn(user->second);
    user = user->second.empty() ? by_user_.erase(user) : std::next(user);
  }
  return more;
}

bool IncrementalCallScheduler::Turn(std::list<Running>& calls) {
  std::size_t runnable = 0;
  for (auto running = calls.begin(); running != calls.end();) {
    Call& call = *running->request.call;
    if (running->work->applied_answer() != nullptr ? !call.done()
                                                   : authorizer_.Review(running->request)) {
      const bool needs_room = Streams(running->request) || running->work->sends_early();
      if (!needs_room || call.HasRoom()) {
        running->last_progress = member_.now;
        if (running->work->only_waits() || runnable++ < kStepsOfUser) running->work->Step(call);
      } else if (member_.now - running->last_progress > kMaxStall) {
        call.Finish(errors::kDeadlineExceeded.Because("the client read nothing for a minute"));
      }
    }
    if (!call.done()) running->work->Check(call);
    running = call.done() ? calls.erase(running) : std::next(running);
  }
  return runnable > 0 && !calls.empty();
}

void IncrementalCallScheduler::RedirectAll(const std::string& reason) {
  for (const auto& [user, calls] : by_user_) {
    for (const Running& running : calls) {
      Call& call = *running.request.call;
      const std::string* answer = running.work->applied_answer();
      answer != nullptr ? call.Reply(*answer) : member_.Redirect(call, reason);
    }
  }
}

std::unique_ptr<IncrementalCall> AwaitGarbageCollection(const Store& store, std::string message) {
  return std::make_unique<GarbageCollectionWait>(store, std::move(message));
}
}  // namespace holdfast
