#include "tests/sim/proxy/wire.h"

#include <deque>
#include <optional>
#include <vector>

#include "core/api/errors.h"
#include "core/api/local_call.h"

namespace holdfast::sim {
namespace {
// One direction of a connection.
class Direction : public std::enable_shared_from_this<Direction> {
 public:
  Direction(Scheduler& scheduler, Wire& wire, End to)
      : scheduler_(scheduler), wire_(wire), to_(std::move(to)) {}

  // What is still on its way may own the lane, so the scheduler drops it when it goes itself.
  static std::shared_ptr<Direction> Make(Scheduler& scheduler, Wire& wire, End to) {
    auto lane = std::make_shared<Direction>(scheduler, wire, std::move(to));
    const std::shared_ptr<void> sweeper(nullptr, [weak = std::weak_ptr(lane)](void*) {
      if (const auto left = weak.lock()) std::exchange(left->queue_, {});
    });
    scheduler.At(kNever, [sweeper] {});
    return lane;
  }

  void Carry(std::function<void()> arrival) {
    last_ = std::max(last_, std::max(scheduler_.now(), wire_.stalled_until) +
                                scheduler_.random.Between(wire_.delay, 2 * wire_.delay));
    queue_.emplace_back(last_, std::move(arrival));
    scheduler_.At(last_, [self = shared_from_this()] { self->to_.run([self] { self->Drain(); }); });
  }

 private:
  void Drain() {
    while (!queue_.empty() && queue_.front().first <= scheduler_.now()) {
      const auto arrival = std::move(queue_.front().second);
      queue_.pop_front();
      arrival();
    }
  }

  Scheduler& scheduler_;
  Wire& wire_;
  End to_;
  Instant last_;
  std::deque<std::pair<Instant, std::function<void()>>> queue_;
};

// The answer to one call. What has arrived waits while the caller has no room.
struct Flow {
  void Deliver() {
    const CallPtr call = near.lock();
    for (; !arrived.empty() && (!call || call->HasRoom()); arrived.pop_front()) {
      if (call) call->Send(arrived.front());
      acknowledge(arrived.front().size());
    }
    if (call && ending && arrived.empty()) call->Finish(*ending);
  }

  std::weak_ptr<Call> near;
  std::function<void(std::size_t)> acknowledge;
  std::deque<std::string> arrived{};
  std::optional<Status> ending{};
};

// What the far end knows of it.
struct Window {
  std::size_t unread = 0;
  std::weak_ptr<Call> far;
};

// Carries what the caller does to the far end.
class Sender final : public CallListener {
 public:
  Sender(std::shared_ptr<Direction> up, CallPtr far, std::function<void()> on_room)
      : up_(std::move(up)), far_(std::move(far)), on_room_(std::move(on_room)) {}

  void OnMessage(std::string_view message) override {
    up_->Carry([far = far_, copy = std::string(message)] { far->Deliver(copy); });
  }
  void OnHalfClose() override {
    up_->Carry([far = far_] { far->HalfClose(); });
  }
  void OnRoom() override { on_room_(); }
  void OnCancel() override {
    up_->Carry([far = far_] { far->Cancel(); });
  }

 private:
  std::shared_ptr<Direction> up_;
  CallPtr far_;
  std::function<void()> on_room_;
};

class Connection final : public Service {
 public:
  Connection(Scheduler& scheduler, Wire& wire, End near, End far, std::string certificate_name,
             std::function<void(std::string_view)> tap)
      : wire_(wire),
        service_(*far.service),
        up_(Direction::Make(scheduler, wire, std::move(far))),
        down_(Direction::Make(scheduler, wire, std::move(near))),
        certificate_name_(std::move(certificate_name)),
        tap_(std::move(tap)) {}

  ~Connection() override {
    for (const auto& [weak_near, weak_far] : calls_) {
      if (const CallPtr far = weak_far.lock()) up_->Carry([far] { far->Cancel(); });
      if (const CallPtr near = weak_near.lock()) near->Finish(errors::kConnectionLost);
    }
  }

  void Serve(CallPtr near) override {
    const auto window = std::make_shared<Window>();
    const auto acknowledge = [window, &wire = wire_, up = up_](std::size_t size) {
      up->Carry([window, &wire, size] {
        const bool full = window->unread >= wire.window;
        window->unread -= size;
        const CallPtr far = window->far.lock();
        if (far && full && far->HasRoom()) far->NotifyRoom();
      });
    };
    const auto flow = std::make_shared<Flow>(Flow{near, acknowledge});
    LocalCall::Handlers handlers;
    handlers.has_room = [window, &wire = wire_] { return window->unread < wire.window; };
    handlers.message = [=, &wire = wire_, down = down_, tap = tap_](std::string_view message) {
      tap(message);
      wire.bytes_down += message.size();
      window->unread += message.size();
      down->Carry([flow, copy = std::string(message)]() mutable {
        flow->arrived.push_back(std::move(copy));
        flow->Deliver();
      });
    };
    handlers.finish = [flow, down = down_](const Status& status) {
      down->Carry([flow, status] {
        flow->ending = status;
        flow->Deliver();
      });
    };
    auto credentials = std::make_shared<Credentials>();
    credentials->token = near->info().credentials->token;
    credentials->certificate_name = certificate_name_;
    const auto far = std::make_shared<LocalCall>(
        InfoFor(near->info().method, std::move(credentials)), near->request(), std::move(handlers));
    window->far = far;
    std::erase_if(calls_, [](const auto& call) { return call.second.expired(); });
    calls_.emplace_back(near, far);
    near->Listen(std::make_shared<Sender>(up_, far, [flow] { flow->Deliver(); }));
    up_->Carry([&service = service_, far] { service.Serve(far); });
  }

 private:
  Wire& wire_;
  Service& service_;
  std::shared_ptr<Direction> up_;
  std::shared_ptr<Direction> down_;
  std::string certificate_name_;
  std::function<void(std::string_view)> tap_;
  std::vector<std::pair<std::weak_ptr<Call>, std::weak_ptr<Call>>> calls_;
};
}  // namespace

std::unique_ptr<Service> Connect(Scheduler& scheduler, Wire& wire, End near, End far,
                                 std::string certificate_name,
                                 std::function<void(std::string_view)> tap) {
  return std::make_unique<Connection>(scheduler, wire, std::move(near), std::move(far),
                                      std::move(certificate_name), std::move(tap));
}
}  // namespace holdfast::sim
