#pragma once
#include <cstddef>
#include <memory>

#include "core/api/service.h"
#include "core/io/loop.h"

namespace holdfast::gateway {
// Lets an I/O thread call a Service that belongs to another thread. Each call gets a counterpart on
// the Service's thread, and the events of each are passed to the other, in order.
//
// A stream has room for the Service while under 128 KiB of it are unread on the I/O thread. The I/O
// thread blocks while 16 MiB of requests wait for the Service. The Service's thread never blocks:
// while `max_answer_bytes` wait for the I/O thread, large answers fail.
class CrossThreadService : public Service {
 public:
  static std::unique_ptr<CrossThreadService> Make(Loop& io_loop, Loop& service_loop,
                                                  Service& service, std::size_t max_answer_bytes);
  // Must be called on the Service's thread, before the I/O thread is stopped. The destructor then
  // cancels every call.
  virtual void Close() = 0;
};
}  // namespace holdfast::gateway
