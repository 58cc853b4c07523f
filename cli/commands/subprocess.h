#pragma once
#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/base/result.h"
#include "core/io/loop.h"

namespace holdfast::cli {
// The command that `lock` or `watch` runs. It has a process group of its own, so that a signal
// reaches whatever it has started, and it is killed if this process dies.
class Subprocess {
 public:
  static constexpr int kCannotRun = 127;
  static constexpr int kSignalBase = 128;

  // `on_exit` gets the exit code as a shell would give it: 128 plus a signal's number, or 127 if
  // the program could not be run. The child must live for as long as the loop runs.
  Subprocess(Loop& loop, std::function<void(int code)> on_exit);

  Status Start(std::vector<std::string> command,
               const std::map<std::string, std::string>& variables);
  void Signal(int number) const;
  [[nodiscard]] bool running() const { return running_; }

 private:
  void Reap();

  std::function<void(int)> on_exit_;
  pid_t pid_ = 0;
  bool running_ = false;
  bool has_terminal_ = false;
};
}  // namespace holdfast::cli
