#pragma once
#include <functional>
#include <memory>

#include "core/api/service.h"
#include "tests/sim/scheduler.h"

namespace holdfast::sim {
using CredentialsPtr = std::shared_ptr<const Credentials>;

// A client's end of a call. Its callbacks run as events of their own, as they would on another
// host.
class SimCall : public Call {
 public:
  SimCall(Scheduler& scheduler, Method method, std::string request,
          CredentialsPtr credentials = std::make_shared<Credentials>())
      : Call({method, std::move(credentials), kNever, false, {}}, std::move(request)),
        scheduler_(scheduler) {}

  std::function<void(const std::string&)> on_message;
  std::function<void(const Status&)> on_finish;

 private:
  void DoSend(std::string_view message) override {
    if (on_message) scheduler_.After({}, std::bind_front(on_message, std::string(message)));
  }
  void DoFinish(const Status& status) override {
    if (on_finish) scheduler_.After({}, std::bind_front(on_finish, status));
  }

  Scheduler& scheduler_;
};
}  // namespace holdfast::sim
