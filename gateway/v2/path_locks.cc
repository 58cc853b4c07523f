#include "gateway/v2/path_locks.h"

namespace holdfast::gateway::v2 {
std::shared_ptr<void> PathLocks::Lock(std::string name, OnLocked on_locked) {
  const auto [queue, is_first] = queues_.try_emplace(std::move(name));
  const auto place =
      queue->second.insert(queue->second.end(), std::make_shared<OnLocked>(std::move(on_locked)));
  if (is_first) Grant(*place);
  return {place->get(), [this, queue = queue, place](void*) {
            const bool held = place == queue->second.begin();
            queue->second.erase(place);
            if (queue->second.empty()) {
              queues_.erase(queue);
            } else if (held) {
              Grant(queue->second.front());
            }
          }};
}

void PathLocks::Grant(const std::weak_ptr<OnLocked>& waiter) {
  loop_.Defer([waiter] {
    if (const auto on_locked = waiter.lock()) (*on_locked)();
  });
}
}  // namespace holdfast::gateway::v2
