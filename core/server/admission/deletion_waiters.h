#pragma once
#include <deque>
#include <functional>

#include "core/server/base/local_member.h"

namespace holdfast {
// Calls that wait for sliced deletions. A write that would have to wait in the log, and hold up all
// the entries behind it, waits here instead, and so does a read that needs the whole store.
class DeletionWaiters {
 public:
  static constexpr std::size_t kMaxWaiting = 16384;
  static constexpr std::size_t kMaxWaitingBytes = 64 << 20;
  static constexpr std::size_t kReleasedPerTurn = 256;

  DeletionWaiters(const LocalMember& member, std::function<void(Request)> dispatch)
      : member_(member), dispatch_(std::move(dispatch)) {}

  // Dispatches the request again once the deletions that are under way are over.
  void Hold(Request request);
  // Calls `resume` then, to go on with a request that has begun one.
  void Resume(Request request, std::function<void()> resume);
  // Sends then the answer of a write that has begun one, so that its caller finds the space free.
  void Answer(CallPtr call, Outcome outcome);
  // Returns whether it wants another turn at once.
  bool Turn();

 private:
  struct Waiter {
    std::uint64_t deletions;  // It waits until this many have finished.
    Request request;
    std::optional<Outcome> outcome;
    std::function<void()> resume{};
  };
  [[nodiscard]] bool Full() const {
    return waiting_.size() >= kMaxWaiting || bytes_ >= kMaxWaitingBytes;
  }

  const LocalMember& member_;
  std::function<void(Request)> dispatch_;
  std::deque<Waiter> waiting_;
  std::size_t bytes_ = 0;
};
}  // namespace holdfast
