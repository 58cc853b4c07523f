// With LD_PRELOAD, gives each thread a disk that writes SLOW_DISK_BYTES a second. That needs
// neither root nor processor time, so a small machine can offer a cluster far more than it can
// store.
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

namespace {
const char* const kSetting = std::getenv("SLOW_DISK_BYTES");
const double kBytesPerSecond = kSetting == nullptr ? 1e12 : std::strtod(kSetting, nullptr);
}  // namespace

extern "C" ssize_t pwritev(int descriptor, const iovec* pieces, int count, off_t offset) {
  std::size_t size = 0;
  for (int i = 0; i < count; ++i) size += pieces[i].iov_len;
  std::this_thread::sleep_for(
      std::chrono::duration<double>(static_cast<double>(size) / kBytesPerSecond));
  return syscall(SYS_pwritev, descriptor, pieces, count, offset, 0);
}
