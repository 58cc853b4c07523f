// With LD_PRELOAD, puts the wall clock ahead by the seconds that the symbolic link SHIFTED_CLOCK
// points to. libfaketime would move the event loop's timers too.
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>

namespace {
timespec Read(clockid_t clock) {
  timespec now{};
  syscall(SYS_clock_gettime, clock, &now);
  const char* link = std::getenv("SHIFTED_CLOCK");
  std::array<char, 24> seconds{};
  if (clock == CLOCK_REALTIME && link != nullptr &&
      readlink(link, seconds.data(), seconds.size() - 1) > 0)
    now.tv_sec += std::strtol(seconds.data(), nullptr, 10);
  return now;
}
}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  *now = Read(clock);
  return 0;
}

extern "C" int gettimeofday(timeval* now, void* /*zone*/) noexcept {
  const timespec read = Read(CLOCK_REALTIME);
  *now = {read.tv_sec, read.tv_nsec / 1000};
  return 0;
}

extern "C" std::time_t time(std::time_t* out) noexcept {
  const std::time_t now = Read(CLOCK_REALTIME).tv_sec;
  if (out != nullptr) *out = now;
  return now;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
