// With LD_PRELOAD, gives each thread a disk that writes SLOW_DISK_BYTES a second. That needs
// neither root nor processor time, so a small machine can offer a cluster far more than it can
// store.
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

namespace {
const char* const kSetting = std::getenv("SLOW_DISK_BYTES");
const double kBytesPerSecond = kSetting == nullptr ? 1e12 : std::strtod(kSetting, nullptr);
}  // namespace

extern "C" ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  std::this_thread::sleep_for(
      std::chrono::duration<double>(static_cast<double>(size) / kBytesPerSecond));
  return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}
