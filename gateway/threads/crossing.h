#pragma once
#include <cstddef>
#include <memory>

#include "core/api/service.h"
#include "core/io/loop.h"

namespace holdfast::gateway {
// Lets the thread of the loop `near` call a Service that belongs to the thread of `far`. Each call
// gets a twin over there, and what happens to either is passed to the other, in order.
//
// A stream has room on the far side while under 128 KiB of it are unread on the near side. The near
// thread stops reading while 16 MiB of requests wait for the far one, as a single thread would. The
// far thread never waits: while `max_answer_bytes` wait for the near one, large answers fail.
class Crossing : public Service {
 public:
  static std::unique_ptr<Crossing> Make(Loop& near, Loop& far, Service& service,
                                        std::size_t max_answer_bytes);
  // On the far thread, before the near one is stopped. The destructor follows, and cancels every
  // twin.
  virtual void Close() = 0;
};
}  // namespace holdfast::gateway
