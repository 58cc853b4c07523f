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
class Turns {
 public:
  // A place in a queue. Destroying it leaves the queue, or ends the turn.
  class Ticket;

  explicit Turns(Loop& loop) : loop_(loop) {}

  // `begin` runs from the loop, unless the ticket has gone by then. The Turns outlive the ticket.
  [[nodiscard]] std::shared_ptr<Ticket> Take(std::string queue, std::function<void()> begin);

 private:
  using Queues = std::map<std::string, std::list<std::weak_ptr<Ticket>>>;
  void Wake(const std::weak_ptr<Ticket>& ticket);

  Loop& loop_;
  Queues queues_;
};
}  // namespace holdfast::gateway::v2
