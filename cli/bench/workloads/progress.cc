#include "cli/bench/workloads/progress.h"

#include <unistd.h>

#include <string>
#include <utility>

#include "cli/common/console.h"

namespace holdfast::cli::bench {
Progress::Progress(bool quiet) : quiet_(quiet), terminal_(isatty(STDERR_FILENO) == 1) {}

void Progress::Show(std::string_view line) {
  if (quiet_) return;
  Clear();
  Remark(std::string(line) + (terminal_ ? "" : "\n"));
  shown_ = terminal_;
}

void Progress::Clear() {
  if (std::stream(shown_, false)) Remark("\r\033[K");
}
}  // namespace holdfast::cli::bench
