#pragma once
#include <memory>

#include "core/api/service.h"
#include "core/feed/local_call.h"
#include "core/io/loop.h"

namespace holdfast::cli {
// Tells systemd once a member or a proxy can answer a linearizable read, and until then why it
// cannot. So a restart returns when it is safe to go on to the next host. Without systemd it does
// nothing.
class Readiness {
 public:
  Readiness(Loop& loop, Service& service);

  void Stopping();

 private:
  void Look();

  Service& service_;
  Timer timer_;
  std::shared_ptr<feed::Query> probe_;
};
}  // namespace holdfast::cli
