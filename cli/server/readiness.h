#pragma once
#include <functional>
#include <memory>

#include "core/api/local_call.h"
#include "core/api/service.h"
#include "core/io/loop.h"

namespace holdfast::cli {
// Tells systemd once a member or a proxy can answer a linearizable read, and until then why it
// cannot. `systemctl restart` therefore returns when it is safe to restart the next host.
class Readiness {
 public:
  // `on_ready` may be empty. It is called once.
  Readiness(Loop& loop, Service& service, std::function<void()> on_ready);

  void Stopping();

 private:
  void Poll();

  Service& service_;
  std::function<void()> on_ready_;
  Timer timer_;
  std::shared_ptr<UnaryCall> probe_;
};
}  // namespace holdfast::cli
