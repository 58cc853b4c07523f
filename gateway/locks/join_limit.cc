#include "gateway/locks/join_limit.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace holdfast::gateway {
void JoinLimit::Enter(const Credentials& credentials, std::function<void(Slot)> start) {
  const std::string who = credentials.token + credentials.user + credentials.certificate_name;
  const auto caller = callers_.try_emplace(who).first;
  auto& [joining, waiting] = caller->second;
  if (joining < kMaxJoining && waiting.empty()) return start(MakeSlot(caller));
  waiting.push_back({Now() + kMaxWait, std::move(start)});
  if (waiting.size() == 1) timer_.Set(Now());
}

JoinLimit::Slot JoinLimit::MakeSlot(Callers::iterator caller) {
  ++caller->second.joining;
  return {this, [this, caller](void*) {
            auto& [joining, waiting] = caller->second;
            --joining;
            if (!waiting.empty()) return timer_.Set(Now());
            if (joining == 0) callers_.erase(caller);
          }};
}

void JoinLimit::StartDue() {
  const Instant now = Now();
  Instant next = kNever;
  std::vector<std::pair<std::function<void(Slot)>, Slot>> starts;
  for (auto caller = callers_.begin(); caller != callers_.end(); ++caller) {
    auto& [joining, waiting] = caller->second;
    while (!waiting.empty() && (joining < kMaxJoining || waiting.front().due <= now)) {
      starts.emplace_back(std::move(waiting.front().start), MakeSlot(caller));
      waiting.pop_front();
    }
    if (!waiting.empty()) next = std::min(next, waiting.front().due);
  }
  timer_.Set(next);
  for (auto& [start, slot] : starts) start(std::move(slot));
}
}  // namespace holdfast::gateway
