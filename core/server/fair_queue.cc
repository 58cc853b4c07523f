#include "core/server/fair_queue.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast {
namespace {
// For this long after a refusal, a lane keeps only a short queue.
constexpr Duration kSheddingTime = 1s;
constexpr std::size_t kSheddingDivisor = 64;

void Refuse(const Request& request) {
  request.call->Finish(errors::kTooManyRequests.Because(fmt::format(
      "user {} has too many calls waiting at this member", Quoted(request.who().user))));
}
}  // namespace

bool FairQueue::TakeTurn(Lane& lane) const {
  if (std::exchange(lane.turn, turn_) != turn_) lane.started = 0;
  if (lane.started >= kCallsPerTurn || !HasWriteRoom(lane)) return false;
  ++lane.started;
  return true;
}

void FairQueue::Submit(Request request) {
  const Identity& who = request.who();
  if (who.root) return start_(std::move(request));
  Lane& lane = lanes_[who.user];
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

void FairQueue::BeginTurn() {
  ++turn_;
  for (auto user = backed_up_.begin(); user != backed_up_.end();) {
    Lane& lane = lanes_.at(*user);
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
    user = lane.waiting.empty() ? backed_up_.erase(user) : std::next(user);
  }
}

bool FairQueue::ready() const {
  return std::ranges::any_of(
      backed_up_, [this](const std::string& user) { return HasWriteRoom(lanes_.at(user)); });
}

Status FairQueue::ChargeRate(const Identity& who) {
  if (who.quotas.rate == 0) return {};
  Lane& lane = lanes_[who.user];
  const Instant paid_until =
      std::max(lane.paid_until, serving_.now) + Duration(1s) / who.quotas.rate;
  if (paid_until > serving_.now + 1s) {
    return errors::kTooManyRequests.Because(
        fmt::format("tenant {} may make {} writes a second", Quoted(who.user), who.quotas.rate));
  }
  lane.paid_until = paid_until;
  return {};
}

FairQueue::Lane* FairQueue::BeginWrite(const Identity& who, std::size_t bytes) {
  Lane& lane = lanes_[who.user];
  ++lane.writes;
  lane.write_bytes += bytes;
  return &lane;
}

void FairQueue::EndWrite(Lane* lane, std::size_t bytes) {
  --lane->writes;
  lane->write_bytes -= bytes;
}

void FairQueue::Prune() {
  std::erase_if(lanes_, [this](const auto& lane) {
    return lane.second.writes == 0 && !backed_up_.contains(lane.first) &&
           !serving_.store.access.tables().users.contains(lane.first);
  });
}
}  // namespace holdfast
