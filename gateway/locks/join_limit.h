#pragma once
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/api/service.h"
#include "core/io/loop.h"

namespace holdfast::gateway {
// Joining a lock's queue takes two writes. If thousands joined at once, the other writes of the
// same user would wait behind them all, so only some may be joining at a time.
class JoinLimit {
 public:
  static constexpr std::size_t kMaxJoining = 256;  // With the same credentials.
  static constexpr Duration kMaxWait = 2s;         // After this, a caller joins even so.

  // Held while joining. The limit must outlive it.
  using Slot = std::shared_ptr<void>;

  explicit JoinLimit(Loop& loop) : timer_(loop, [this] { StartDue(); }) {}

  // Calls `start`, at once if there is room, and otherwise from the loop, in order of arrival.
  void Enter(const Credentials& credentials, std::function<void(Slot)> start);

 private:
  struct Waiting {
    Instant due;
    std::function<void(Slot)> start;
  };
  struct Caller {
    std::size_t joining = 0;
    std::deque<Waiting> waiting;
  };
  using Callers = std::map<std::string, Caller>;

  Slot MakeSlot(Callers::iterator caller);
  void StartDue();

  Callers callers_;
  Timer timer_;
};
}  // namespace holdfast::gateway
