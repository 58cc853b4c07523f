#pragma once
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/base/instant.h"
#include "core/base/logger.h"
#include "core/base/result.h"

namespace holdfast {
struct LogOptions {
  LogLevel level = LogLevel::kInfo;
  bool json = false;  // One object a line, with etcd's "level", "ts" and "msg".
  bool bare = false;  // Each line as it is, with no time or level. It overrides `json`.
  // "stderr", "stdout" or the path of a file, which is appended to and made with mode 0600.
  std::vector<std::string> outputs{"stderr"};
  // In ten seconds, lets the same line through five times, and a hundred lines of each level but
  // debug. It counts the rest. Off for an audit log.
  bool limit_repeats = true;
  // Lines that may wait for a slow output. Beyond that the oldest go, and a later line counts them.
  std::size_t queue_lines = 1024;
};

// A Logger for any thread. A thread of its own does the writing, so a stuck disk blocks nobody.
// Destroying it flushes for up to two seconds.
class Log : public Logger {
 public:
  // Waits until every line has been written. False if that took longer than `limit`.
  virtual bool Flush(Duration limit) = 0;
};

// The error names the output that could not be opened.
Result<std::unique_ptr<Log>> OpenLog(const LogOptions& options);
}  // namespace holdfast
