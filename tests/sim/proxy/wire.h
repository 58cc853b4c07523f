#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "tests/sim/scheduler.h"

namespace holdfast::sim {
// The way from one proxy to one upstream, shared by all its connections.
struct Wire {
  Duration delay = 200us;  // Each message takes from once to twice this.
  Instant stalled_until;   // Nothing crosses before then, in either direction.
  // A call has no room while this much of its answer is on the way.
  std::size_t window = 1 << 20;
  std::size_t bytes_down = 0;
};

// A process at one end of a connection.
struct End {
  std::function<void(std::function<void()>)> run;
  Service* service = nullptr;
};

// A connection as TCP gives it: ordered, and either late or broken. What was sent before it is
// destroyed still arrives. The far end sees `certificate_name`, and `tap` each answer.
std::unique_ptr<Service> Connect(Scheduler& scheduler, Wire& wire, End near, End far,
                                 std::string certificate_name,
                                 std::function<void(std::string_view)> tap);
}  // namespace holdfast::sim
