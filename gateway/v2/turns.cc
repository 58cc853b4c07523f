#include "gateway/v2/turns.h"

namespace holdfast::gateway::v2 {
class Turns::Ticket {
 public:
  Ticket(Turns& turns, Queues::iterator queue, std::function<void()> on_turn)
      : begin(std::move(on_turn)),
        turns_(turns),
        queue_(queue),
        place_(queue->second.emplace(queue->second.end())) {}
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  ~Ticket() {
    auto& waiters = queue_->second;
    const bool first = place_ == waiters.begin();
    waiters.erase(place_);
    if (waiters.empty()) {
      turns_.queues_.erase(queue_);
    } else if (first) {
      turns_.Wake(waiters.front());
    }
  }

  std::function<void()> begin;

 private:
  Turns& turns_;
  Queues::iterator queue_;
  Queues::mapped_type::iterator place_;
};

std::shared_ptr<Turns::Ticket> Turns::Take(std::string queue, std::function<void()> begin) {
  const auto [found, first] = queues_.try_emplace(std::move(queue));
  auto ticket = std::make_shared<Ticket>(*this, found, std::move(begin));
  found->second.back() = ticket;
  if (first) Wake(ticket);
  return ticket;
}

void Turns::Wake(const std::weak_ptr<Ticket>& ticket) {
  loop_.Defer([ticket] {
    if (const auto held = ticket.lock()) held->begin();
  });
}
}  // namespace holdfast::gateway::v2
