#pragma once
#include <string>
#include <thread>

#include "core/io/loop.h"

namespace holdfast {
// A loop with a thread of its own. Before Start and after Stop, the owner's thread may use the loop
// and all that was made on it; in between, only Loop::Post.
class LoopThread {
 public:
  ~LoopThread() { Stop(); }

  [[nodiscard]] Loop& loop() { return loop_; }
  // `name` is what ps and profilers show: at most 15 bytes.
  void Start(const std::string& name);
  // Waits for the callback that is running, and runs no other.
  void Stop();

 private:
  Loop loop_;
  std::thread thread_;
};
}  // namespace holdfast
