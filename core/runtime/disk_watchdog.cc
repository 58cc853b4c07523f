#include "core/runtime/disk_watchdog.h"

#include <fmt/core.h>
#include <pthread.h>

#include <ctime>

#include "core/base/instant.h"

namespace holdfast {
namespace {
constexpr std::chrono::seconds kLookEvery = 3s;
constexpr Duration kLeastWork = 20ms;

Duration CpuTime(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::floor<Duration>(std::chrono::nanoseconds(time.tv_nsec));
}
}  // namespace

DiskWatchdog::DiskWatchdog(Logger& log, std::string what) {
  clockid_t clock{};
  ::pthread_getcpuclockid(::pthread_self(), &clock);
  thread_ = std::thread([this, &log, clock, what = std::move(what)] {
    std::unique_lock lock(mutex_);
    Duration worked = CpuTime(clock);
    for (auto waited = kLookEvery; !ended_.wait_for(lock, kLookEvery, [&] { return over_; });
         waited += kLookEvery) {
      const Duration before = std::exchange(worked, CpuTime(clock));
      if (worked - before >= kLeastWork) continue;
      log.Fault(fmt::format("still waiting for {} after {} s: its disk is stuck, or very slow",
                            what, waited.count()));
    }
  });
}

DiskWatchdog::~DiskWatchdog() {
  {
    const std::lock_guard lock(mutex_);
    over_ = true;
  }
  ended_.notify_one();
  thread_.join();
}
}  // namespace holdfast
