#pragma once
#include <string>
#include <thread>

#include "core/base/logger.h"

namespace holdfast {
// While it exists, it logs every few seconds in which the thread that made it has done no work.
// It is for the start, when a member reads its disk on the main thread and has no port to report
// on.
class DiskWatchdog {
 public:
  // `what` is such as "the data directory /var/lib/holdfast". `log` must take lines from any
  // thread.
  DiskWatchdog(Logger& log, std::string what);

 private:
  std::jthread thread_;
};
}  // namespace holdfast
