#pragma once
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/api/methods.h"
#include "core/base/instant.h"
#include "core/base/result.h"

namespace holdfast::gateway {
// One thread changes it and any may read it, so counting takes no locked instruction.
class Counter {
 public:
  Counter() = default;
  Counter(const Counter& other) : value_(other) {}
  Counter& operator=(const Counter& other) { return *this = static_cast<std::uint64_t>(other); }
  Counter& operator=(std::uint64_t value) {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  void operator+=(std::uint64_t amount) { *this = *this + amount; }
  void operator++() { *this += 1; }
  operator std::uint64_t() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

// The buckets of grpc_server_handling_seconds, as in etcd.
constexpr std::array<Duration, 11> kCallTimeBounds{5ms,   10ms, 25ms,   50ms, 100ms, 250ms,
                                                   500ms, 1s,   2500ms, 5s,   10s};

// What one thread of a gateway has done.
struct Counters {
  struct Calls {
    Counter started;
    std::array<Counter, static_cast<std::size_t>(Code::kUnauthenticated) + 1> by_code;
    Counter received;  // Messages.
    Counter sent;
    Counter microseconds;
    std::array<Counter, kCallTimeBounds.size() + 1> by_time;
  };

  // Returns the sum over `all_threads`.
  [[nodiscard]] Counters Total() const;

  std::vector<Calls> calls{AllMethods().size()};  // By Method, over gRPC and etcd's JSON.
  Counter received_bytes;
  Counter sent_bytes;
  Counter v1_requests;
  Counter connections;  // Those that are open.
  Counter refused_connections;
  Counter failed_handshakes;
  // The bytes in this thread's RequestBuffers. Total leaves it out.
  std::size_t buffered_bytes = 0;
  std::vector<const Counters*> all_threads;
};
}  // namespace holdfast::gateway
