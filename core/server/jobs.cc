#include "core/server/jobs.h"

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

class GarbageCollectionWait : public Job {
 public:
  GarbageCollectionWait(const Store& store, std::string message)
      : store_(store), message_(std::move(message)) {}
  void Step(Call& call) override {
    if (!store_.keys->sweepable()) call.Reply(message_);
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

Jobs::~Jobs() {
  for (const auto& [user, jobs] : by_user_) {
    for (const Running& running : jobs) running.request.call->Listen(nullptr);
  }
}

void Jobs::Add(Request request, std::unique_ptr<Job> job) {
  std::list<Running>& jobs = by_user_[request.who().user];
  if (jobs.size() >= kMaxOfUser) {
    if (const std::string* answer = job->applied_answer()) return request.call->Reply(*answer);
    return request.call->Finish(errors::kTooManyRequests.Because("too many large reads are open"));
  }
  request.call->Listen(std::make_shared<WakeOnRoom>(serving_.consensus));
  jobs.push_back({std::move(request), std::move(job), serving_.now});
  serving_.consensus.Wake();
}

bool Jobs::Turn() {
  bool more = false;
  for (auto user = by_user_.begin(); user != by_user_.end();) {
    more |= Turn(user->second);
    user = user->second.empty() ? by_user_.erase(user) : std::next(user);
  }
  return more;
}

bool Jobs::Turn(std::list<Running>& jobs) {
  std::size_t runnable = 0;
  for (auto running = jobs.begin(); running != jobs.end();) {
    Call& call = *running->request.call;
    if (running->job->applied_answer() != nullptr ? !call.done()
                                                  : authorizer_.Review(running->request)) {
      const bool needs_room = Streams(running->request) || running->job->sends_early();
      if (!needs_room || call.HasRoom()) {
        running->last_progress = serving_.now;
        if (running->job->only_waits() || runnable++ < kStepsOfUser) running->job->Step(call);
      } else if (serving_.now - running->last_progress > kMaxStall) {
        call.Finish(errors::kDeadlineExceeded.Because("the client read nothing for a minute"));
      }
    }
    if (!call.done()) running->job->Check(call);
    running = call.done() ? jobs.erase(running) : std::next(running);
  }
  return runnable > 0 && !jobs.empty();
}

void Jobs::DismissAll(const std::string& reason) {
  for (const auto& [user, jobs] : by_user_) {
    for (const Running& running : jobs) {
      Call& call = *running.request.call;
      const std::string* answer = running.job->applied_answer();
      answer != nullptr ? call.Reply(*answer) : serving_.Dismiss(call, reason);
    }
  }
}

std::unique_ptr<Job> AwaitSweep(const Store& store, std::string message) {
  return std::make_unique<GarbageCollectionWait>(store, std::move(message));
}
}  // namespace holdfast
