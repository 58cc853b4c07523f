#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <optional>
#include <vector>

#include "core/api/reports/samples.h"
#include "core/base/text.h"
#include "gateway/monitoring/metrics.h"

namespace holdfast::gateway {
namespace {
// Fields of /proc/self/stat, numbered as in proc(5).
constexpr std::size_t kStateField = 3;
constexpr std::size_t kStartTimeField = 22;
constexpr std::size_t kVirtualBytesField = 23;
constexpr std::size_t kResidentPagesField = 24;

std::optional<std::int64_t> BootTime() {
  std::ifstream file("/proc/stat");
  constexpr std::string_view kLabel = "btime ";
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(kLabel)) return ParseInteger<std::int64_t>(line.substr(kLabel.size()));
  }
  return std::nullopt;
}

std::optional<std::int64_t> OpenFiles() {
  // Since Linux 6.2 the folder's size is the number of open files, which saves listing them.
  struct stat folder {};
  if (stat("/proc/self/fd", &folder) == 0 && folder.st_size > 0) return folder.st_size;
  std::error_code problem;
  std::int64_t count = -1;  // The iterator's own descriptor is listed too.
  std::filesystem::directory_iterator it("/proc/self/fd", problem);
  for (; !problem && it != std::filesystem::directory_iterator(); it.increment(problem)) ++count;
  return problem ? std::nullopt : std::optional(count);
}

void MeasureMemoryAndAge(Samples& samples) {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  // The fields are counted from the end of the program's name, which may hold spaces.
  const std::vector<std::string_view> fields =
      SplitList(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  if (fields.size() <= kResidentPagesField - kStateField) return;
  const auto field = [&](std::size_t number) {
    return ParseInteger<std::int64_t>(fields[number - kStateField]).value_or(0);
  };
  samples.Gauge("process_virtual_memory_bytes", "Address space in use.", field(kVirtualBytesField));
  samples.Gauge("process_resident_memory_bytes", "Memory in use.",
                field(kResidentPagesField) * sysconf(_SC_PAGESIZE));
  if (const std::optional<std::int64_t> boot = BootTime()) {
    samples.Gauge("process_start_time_seconds", "When the process started, since 1970.",
                  *boot + field(kStartTimeField) / sysconf(_SC_CLK_TCK));
  }
}
}  // namespace

void MeasureProcess(Samples& samples) {
  samples.Counter("process_cpu_seconds_total", "User and system time of all its threads.",
                  static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  MeasureMemoryAndAge(samples);
  if (const std::optional<std::int64_t> open = OpenFiles()) {
    for (const char* name : {"process_open_fds", "os_fd_used"})
      samples.Gauge(name, "Open files and sockets.", *open);
  }
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    for (const char* name : {"process_max_fds", "os_fd_limit"})
      samples.Gauge(name, "The limit on open files and sockets.", limit.rlim_cur);
  }
}
}  // namespace holdfast::gateway
