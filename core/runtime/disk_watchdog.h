#pragma once
#include <condition_variable>
#include <mutex>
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
  ~DiskWatchdog();

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool over_ = false;
  std::thread thread_;
};
}  // namespace holdfast
