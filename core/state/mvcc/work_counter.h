#pragma once
#include <cstddef>
#include <cstdint>

namespace holdfast {
// How many records this thread has written or looked at. Each KiB that it reads counts as one more.
// Turns are bounded by it, and the simulator checks that they are.
class WorkCounter {
 public:
  static void Add(std::size_t records, std::size_t bytes = 0) { count_ += records + bytes / 1024; }
  static std::uint64_t count() { return count_; }

 private:
  static inline thread_local std::uint64_t count_ = 0;
};
}  // namespace holdfast
