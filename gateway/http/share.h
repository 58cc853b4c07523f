#pragma once
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace holdfast::gateway {
// One connection's part of a kind of memory that is capped over the whole process. Only whole units
// are added to the total, so ordinary traffic never touches what the threads have in common.
class Share {
 public:
  enum class Pool : std::uint8_t { kUnreadAnswers, kOpenStreams };
  static constexpr std::size_t kUnitBytes = std::size_t{64} * 1024;

  explicit Share(Pool pool) : pool_(pool) {}
  ~Share() { Set(0); }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  void Set(std::size_t bytes) {
    // A decrease wraps around, and so subtracts.
    if (const std::size_t change = bytes / kUnitBytes - bytes_ / kUnitBytes) Units(pool_) += change;
    bytes_ = bytes;
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // From any thread.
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
