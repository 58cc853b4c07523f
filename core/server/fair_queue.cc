#include "core/server/fair_queue.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
// For this long after a refusal, a lane keeps only a short queue.
constexpr Duration kSheddingTime = 1s;
constexpr std::size_t kSheddingDivisor = 64;

// The time that a costly request uses up: a few times what its work takes.
constexpr std::chrono::nanoseconds kTimePerWork = 8ns;
constexpr std::chrono::nanoseconds kTimePerWorkOfRoot = 2ns;
constexpr Duration kMaxBusy = 1s;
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

FairQueue::Lane& FairQueue::InThisTurn(Lane& lane) const {
  if (std::exchange(lane.turn, turn_) != turn_) lane.started = lane.read_bytes = 0;
  return lane;
}

bool FairQueue::TakeTurn(Lane& lane) const {
  if (InThisTurn(lane).started >= kCallsPerTurn || !HasWriteRoom(lane)) return false;
  ++lane.started;
  return true;
}

void FairQueue::Submit(Request request) {
  const Identity& who = request.who();
  if (who.root) return start_(std::move(request));
  Lane& lane = lanes_[who.user];
  if (CountsAgainstRate(request.method())) {
    HOLDFAST_TRY_OR_FINISH(request.call, lane.rate.Charge(who, serving_.now));
  }
  if (lane.waiting.empty() && TakeTurn(lane)) return start_(std::move(request));
  const bool shedding = serving_.now < lane.shedding_until;
  const std::size_t divisor = shedding ? kSheddingDivisor : 1;
  if (lane.waiting.size() >= kMaxWaiting / divisor ||
      lane.waiting_bytes >= kMaxWaitingBytes / divisor) {
    if (shedding) lane.shedding_until = serving_.now + kSheddingTime;
    return Refuse(request);
  }
  if (lane.waiting.empty()) {
    backed_up_.insert(who.user);
    serving_.consensus.Wake();
  }
  lane.waiting_bytes += request.bytes().size();
  lane.waiting.emplace_back(serving_.now, std::move(request));
}

void FairQueue::SubmitCostly(Request request, CostlyStep step) {
  Lane& lane = lanes_[request.who().user];
  if (lane.costly.empty() && lane.busy_until - kBurst <= serving_.now) {
    return RunCostly(lane, std::move(request), step);
  }
  if (lane.costly.size() >= kMaxCostly || lane.costly_bytes >= kMaxWaitingBytes) {
    return Refuse(request);
  }
  backed_up_.insert(request.who().user);
  lane.costly_bytes += request.bytes().size();
  lane.costly.push_back({serving_.now, std::move(request), std::move(step)});
  serving_.consensus.Wake();
}

void FairQueue::RunCostly(Lane& lane, Request request, const CostlyStep& step) const {
  const auto time_per_work = request.who().root ? kTimePerWorkOfRoot : kTimePerWork;
  const auto time = std::chrono::ceil<Duration>(step(std::move(request)) * time_per_work);
  lane.busy_until = std::max(lane.busy_until, serving_.now) + std::min(time, kMaxBusy);
}

void FairQueue::BeginTurn() {
  ++turn_;
  for (auto user = backed_up_.begin(); user != backed_up_.end();) {
    Lane& lane = lanes_.at(*user);
    while (!lane.costly.empty() && lane.busy_until - kBurst <= serving_.now) {
      Costly next = std::move(lane.costly.front());
      lane.costly.pop_front();
      lane.costly_bytes -= next.request.bytes().size();
      if (serving_.now - next.came > kMaxCostlyWait) {
        Refuse(next.request);
      } else {
        RunCostly(lane, std::move(next.request), next.step);
      }
    }
    while (!lane.waiting.empty() && TakeTurn(lane)) {
      auto [came, request] = std::move(lane.waiting.front());
      lane.waiting.pop_front();
      lane.waiting_bytes -= request.bytes().size();
      if (serving_.now - came > kMaxWait) {
        lane.shedding_until = serving_.now + kSheddingTime;
        Refuse(request);
      } else {
        start_(std::move(request));
      }
    }
    user = lane.waiting.empty() && lane.costly.empty() ? backed_up_.erase(user) : std::next(user);
  }
}

Instant FairQueue::next_turn() const {
  Instant next = kNever;
  for (const std::string& user : backed_up_) {
    const Lane& lane = lanes_.at(user);
    if (!lane.waiting.empty() && HasWriteRoom(lane)) return serving_.now;
    if (!lane.costly.empty()) next = std::min(next, lane.busy_until - kBurst);
  }
  return std::max(next, serving_.now);
}

bool FairQueue::MayReadNow(const Identity& who) {
  return who.root || InThisTurn(lanes_[who.user]).read_bytes < kReadBytesPerTurn;
}

void FairQueue::CountRead(const Identity& who, std::size_t bytes) {
  if (!who.root) InThisTurn(lanes_[who.user]).read_bytes += bytes;
}

FairQueue::Lane* FairQueue::BeginWrite(const Identity& who, std::size_t bytes, std::int64_t work) {
  Lane& lane = lanes_[who.user];
  ++lane.writes;
  lane.write_bytes += bytes;
  lane.write_work += work;
  return &lane;
}

void FairQueue::EndWrite(Lane* lane, std::size_t bytes, std::int64_t work) {
  --lane->writes;
  lane->write_bytes -= bytes;
  lane->write_work -= work;
}

void FairQueue::Prune() {
  std::erase_if(lanes_, [this](const auto& lane) {
    return lane.second.writes == 0 && !backed_up_.contains(lane.first) &&
           !serving_.store.access.tables().users.contains(lane.first);
  });
}
}  // namespace holdfast
