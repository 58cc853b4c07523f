#pragma once
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "core/io/loop.h"

namespace holdfast::gateway::v2 {
// Lets the writers of one path go one at a time, in their order of arrival. Otherwise all but one
// would fail their compares and try again, so that n writes would take n² transactions.
// Each waiter is an open request with a deadline, which bounds the queues.
class PathLocks {
 public:
  using OnLocked = std::function<void()>;

  explicit PathLocks(Loop& loop) : loop_(loop) {}

  // `on_locked` runs from the loop. Dropping the result, which this object must outlive, unlocks
  // the name or leaves its queue.
  [[nodiscard]] std::shared_ptr<void> Lock(std::string name, OnLocked on_locked);

 private:
  void Grant(const std::weak_ptr<OnLocked>& waiter);

  Loop& loop_;
  std::map<std::string, std::list<std::shared_ptr<OnLocked>>> queues_;  // The first holds the lock.
};
}  // namespace holdfast::gateway::v2
