#pragma once
#include <cstddef>
#include <functional>
#include <list>
#include <memory>

#include "core/io/loop.h"
#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// Whether the request is for a watch, a lock or an election, which may stay open for ever.
bool IsLongCall(const RequestHead& request);

// After an outage, thousands of clients open their watches and ask for their locks at once. Setting
// one up costs several times as much as reading its request, and a new connection is known to have
// a short call only once those before it have been read. So reading goes first, and long calls
// start in order, a few in each turn. The limits on connections and streams bound the queue.
class LongCallQueue {
 public:
  using Start = std::function<std::unique_ptr<Responder>()>;
  static constexpr std::size_t kStartsPerTurn = 16;

  explicit LongCallQueue(Loop& loop) : loop_(loop) {}

  // Calls `start` at once, unless this turn has had its share. It must outlive the result.
  std::unique_ptr<Responder> Add(Exchange& exchange, Start start);

 private:
  class Waiter;
  void ScheduleTurn();
  void Turn();

  Loop& loop_;
  std::list<Waiter*> waiters_;
  std::size_t arrived_ = 0;  // Since the last turn.
  bool scheduled_ = false;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};
}  // namespace holdfast::gateway
