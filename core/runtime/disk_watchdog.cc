#include "core/runtime/disk_watchdog.h"

#include <fmt/core.h>
#include <pthread.h>

#include <condition_variable>
#include <ctime>
#include <mutex>
#include <utility>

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
  thread_ = std::jthread([&log, clock, what = std::move(what)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    Duration worked = CpuTime(clock);
    for (auto waited = kLookEvery;
         !stopped.wait_for(lock, stop, kLookEvery, [&] { return stop.stop_requested(); });
         waited += kLookEvery) {
      const Duration before = std::exchange(worked, CpuTime(clock));
      if (worked - before >= kLeastWork) continue;
      log.Fault(fmt::format("still waiting for {} after {} s: its disk is stuck, or very slow",
                            what, waited.count()));
    }
  });
}
}  // namespace holdfast
