#pragma once
#include <functional>

namespace holdfast {
// Runs slow work, such as hashing a password or syncing a file, away from the caller's thread.
class Worker {
 public:
  virtual ~Worker() = default;
  // Jobs run one at a time, in order. `done` then runs on the caller's thread, never inside Run.
  // The caller bounds how many jobs it has outstanding.
  virtual void Run(std::function<void()> job, std::function<void()> done) = 0;
};
}  // namespace holdfast
