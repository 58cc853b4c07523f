#pragma once
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace holdfast::gateway {
// Charges one connection's memory to a total for the whole process. Only whole units are added to
// the total, so small requests never touch the counter that the threads share.
class MemoryCharge {
 public:
  enum class Pool : std::uint8_t { kUnreadAnswers, kOpenStreams };
  static constexpr std::size_t kUnitBytes = std::size_t{64} * 1024;

  explicit MemoryCharge(Pool pool) : pool_(pool) {}
  ~MemoryCharge() { Set(0); }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;

  void Set(std::size_t bytes) {
    // A decrease wraps around, and so subtracts.
    if (const std::size_t change = bytes / kUnitBytes - bytes_ / kUnitBytes) Units(pool_) += change;
    bytes_ = bytes;
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Any thread may call this.
  static std::size_t Total(Pool pool) { return Units(pool) * kUnitBytes; }

 private:
  static std::atomic<std::size_t>& Units(Pool pool) {
    static std::atomic<std::size_t> units[2];
    return units[static_cast<std::size_t>(pool)];
  }

  Pool pool_;
  std::size_t bytes_ = 0;
};

// What a connection may leave unread even when all of them together are at the limit.
constexpr std::size_t kAssuredUnreadBytes = std::size_t{1024} * 1024;
}  // namespace holdfast::gateway
