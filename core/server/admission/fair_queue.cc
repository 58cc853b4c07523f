#include "core/server/admission/fair_queue.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
// For this long after a refusal, a user may have only a short queue.
constexpr Duration kSheddingTime = 1s;
constexpr std::size_t kSheddingDivisor = 64;

// The time that a costly request uses up: a few times what its work takes.
constexpr std::chrono::nanoseconds kTimePerWork = 8ns;
constexpr std::chrono::nanoseconds kTimePerWorkOfRoot = 2ns;
constexpr Duration kMaxBusy = 1s;
// Any read takes about as long as copying this much.
constexpr std::size_t kLeastReadBytes = 2048;
// A user may be this far ahead of its time.
constexpr Duration kBurst = 50ms;

// A tenant can always give up a lock or free space, and its proxy can always open a session.
bool CountsAgainstRate(Method method) {
  return method != Method::kDeleteRange && method != Method::kLeaseRevoke &&
         method != Method::kOpenSession;
}

void Refuse(const Request& request) {
  request.call->Finish(errors::kTooManyRequests.Because(fmt::format(
      "user {} has too many calls waiting at this member", Quoted(request.who().user))));
}
}  // namespace

FairQueue::UserQueue& FairQueue::InThisTurn(UserQueue& queue) const {
  if (std::exchange(queue.turn, turn_) != turn_) queue.started = queue.read_bytes = 0;
  return queue;
}

bool FairQueue::TryStart(UserQueue& queue) const {
  if (InThisTurn(queue).started >= kCallsPerTurn || !HasWriteRoom(queue)) return false;
  ++queue.started;
  return true;
}

void FairQueue::Submit(Request request) {
  const Identity& who = request.who();
  if (who.root) return start_(std::move(request));
  UserQueue& queue = queues_[who.user];
  if (CountsAgainstRate(request.method())) {
    HOLDFAST_TRY_OR_FINISH(request.call, member_.usage->calls.Charge(who, member_.now));
  }
  if (queue.waiting.empty() && TryStart(queue)) return start_(std::move(request));
  const bool shedding = member_.now < queue.shedding_until;
  const std::size_t divisor = shedding ? kSheddingDivisor : 1;
  if (queue.waiting.size() >= kMaxWaiting / divisor ||
      queue.waiting_bytes >= kMaxWaitingBytes / divisor) {
    if (shedding) queue.shedding_until = member_.now + kSheddingTime;
    return Refuse(request);
  }
  if (queue.waiting.empty()) {
    backed_up_.insert(who.user);
    member_.Wake();
  }
  queue.waiting_bytes += request.bytes().size();
  queue.waiting.emplace_back(member_.now, std::move(request));
}

void FairQueue::SubmitCostly(Request request, CostlyStep step) {
  UserQueue& queue = queues_[request.who().user];
  if (queue.costly.empty() && queue.busy_until - kBurst <= member_.now) {
    return RunCostly(queue, std::move(request), step);
  }
  if (queue.costly.size() >= kMaxCostly || queue.costly_bytes >= kMaxWaitingBytes) {
    return Refuse(request);
  }
  backed_up_.insert(request.who().user);
  queue.costly_bytes += request.bytes().size();
  queue.costly.push_back({member_.now, std::move(request), std::move(step)});
  member_.Wake();
}

void FairQueue::RunCostly(UserQueue& queue, Request request, const CostlyStep& step) const {
  const auto time_per_work = request.who().root ? kTimePerWorkOfRoot : kTimePerWork;
  const CallPtr call = request.call;
  std::int64_t work = 0;
  member_.meter.TimeSlice(*call, [&] { work = step(std::move(request)); });
  const auto time = std::chrono::ceil<Duration>(work * time_per_work);
  queue.busy_until = std::max(queue.busy_until, member_.now) + std::min(time, kMaxBusy);
}

void FairQueue::BeginTurn() {
  ++turn_;
  Prune();
  for (auto user = backed_up_.begin(); user != backed_up_.end();) {
    UserQueue& queue = queues_.at(*user);
    while (!queue.costly.empty() && queue.busy_until - kBurst <= member_.now) {
      Costly next = std::move(queue.costly.front());
      queue.costly.pop_front();
      queue.costly_bytes -= next.request.bytes().size();
      if (member_.now - next.arrived > kMaxCostlyWait) {
        Refuse(next.request);
      } else {
        RunCostly(queue, std::move(next.request), next.step);
      }
    }
    while (!queue.waiting.empty() && TryStart(queue)) {
      auto [arrived, request] = std::move(queue.waiting.front());
      queue.waiting.pop_front();
      queue.waiting_bytes -= request.bytes().size();
      if (member_.now - arrived > kMaxWait) {
        queue.shedding_until = member_.now + kSheddingTime;
        Refuse(request);
      } else {
        start_(std::move(request));
      }
    }
    user = queue.waiting.empty() && queue.costly.empty() ? backed_up_.erase(user) : std::next(user);
  }
}

Instant FairQueue::next_turn() const {
  Instant next = kNever;
  for (const std::string& user : backed_up_) {
    const UserQueue& queue = queues_.at(user);
    if (!queue.waiting.empty() && HasWriteRoom(queue)) return member_.now;
    if (!queue.costly.empty()) next = std::min(next, queue.busy_until - kBurst);
  }
  return std::max(next, member_.now);
}

bool FairQueue::MayReadNow(const Identity& who) {
  return InThisTurn(queues_[who.user]).read_bytes < kReadBytesPerTurn;
}

void FairQueue::CountRead(const Identity& who, std::size_t bytes) {
  InThisTurn(queues_[who.user]).read_bytes += kLeastReadBytes + bytes;
}

FairQueue::UserQueue* FairQueue::BeginWrite(const Identity& who, std::size_t bytes,
                                            std::int64_t work) {
  UserQueue& queue = queues_[who.user];
  ++queue.writes;
  queue.write_bytes += bytes;
  queue.write_work += work;
  return &queue;
}

void FairQueue::EndWrite(UserQueue* queue, std::size_t bytes, std::int64_t work) {
  --queue->writes;
  queue->write_bytes -= bytes;
  queue->write_work -= work;
}

void FairQueue::Prune() {
  if (queues_.size() < prune_at_) return;
  std::erase_if(queues_, [this](const auto& item) {
    const UserQueue& queue = item.second;
    return queue.writes == 0 && !backed_up_.contains(item.first) &&
           std::max(queue.busy_until, queue.shedding_until) < member_.now;
  });
  prune_at_ = 2 * queues_.size() + 64;
}
}  // namespace holdfast
