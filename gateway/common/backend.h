#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/io/loop.h"
#include "gateway/common/counters.h"
#include "gateway/common/options.h"

namespace holdfast::gateway {
// The timeout of a call over HTTP that sets none, as in etcd.
constexpr Duration kHttpTimeout = 7s;

// A request up to this size is accepted even when the memory for requests is used up, so that slow
// uploads cannot keep leases from being renewed.
constexpr std::size_t kSmallRequestBytes = 4096;

// What every API of one gateway thread needs. All four parts outlive the APIs.
struct Backend {
  // The largest message that is passed to the Service. etcd allows the same 512 KiB of overhead.
  [[nodiscard]] std::size_t max_message_bytes() const {
    return options.max_request_bytes + std::size_t{512} * 1024;
  }
  // JSON is larger than the message it holds, because of base64 and white space.
  [[nodiscard]] std::size_t max_json_bytes() const { return 2 * max_message_bytes(); }

  Loop& loop;
  Service& service;
  const GatewayOptions& options;
  Counters& counters;
};

// Buffers one request, and counts its bytes against GatewayOptions::max_buffered_bytes.
class RequestBuffer {
 public:
  explicit RequestBuffer(const Backend& backend) : backend_(backend) {}
  ~RequestBuffer() { backend_.counters.buffered_bytes -= bytes_.size() + held_; }
  RequestBuffer(const RequestBuffer&) = delete;
  RequestBuffer& operator=(const RequestBuffer&) = delete;

  // Fails with "too many requests" when that limit is reached. `expected` is the size that the
  // client has declared for the whole.
  Status Append(std::string_view bytes, std::size_t expected = 0);
  std::string Take();
  // Like Take, but the bytes stay counted until the buffer is destroyed.
  std::string TakeAndKeepCounting();
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }

 private:
  const Backend& backend_;
  std::string bytes_;
  std::size_t held_ = 0;
};

// The message is that of gRPC's Go library, because etcd's clients match it.
Error MessageTooLarge(std::uint64_t size, std::size_t limit);
// The error for a request whose body_timeout has passed.
Error BodyTooSlow();
}  // namespace holdfast::gateway
