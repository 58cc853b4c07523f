#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/io/loop.h"
#include "gateway/counters.h"
#include "gateway/options.h"

namespace holdfast::gateway {
// How long a call over HTTP may take if it does not say, as with etcd.
constexpr Duration kHttpTimeout = 7s;

// A request up to this size is accepted even when the memory for requests is used up, so that slow
// uploads cannot keep leases from being renewed.
constexpr std::size_t kSmallRequestBytes = 4096;

// What every API of one gateway thread needs. All four parts outlive the APIs.
struct Backend {
  // What gRPC lets through to the Service, as in etcd.
  [[nodiscard]] std::size_t max_message_bytes() const {
    return options.max_request_bytes + std::size_t{512} * 1024;
  }
  // Leaves room for base64 and for spaces.
  [[nodiscard]] std::size_t max_json_bytes() const { return 2 * max_message_bytes(); }

  Loop& loop;
  Service& service;
  const GatewayOptions& options;
  Counters& counters;
};

// Gathers a request, within the memory that all of a gateway's unfinished requests share.
class RequestBuffer {
 public:
  explicit RequestBuffer(const Backend& backend) : backend_(backend) {}
  ~RequestBuffer() { backend_.counters.buffered_bytes -= bytes_.size() + held_; }
  RequestBuffer(const RequestBuffer&) = delete;
  RequestBuffer& operator=(const RequestBuffer&) = delete;

  // Fails with "too many requests" when that memory is used up.
  Status Append(std::string_view bytes);
  std::string Take();
  // For a request that may then wait: it counts for as long as this buffer lives.
  std::string TakeAndKeepCounting();
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }

 private:
  const Backend& backend_;
  std::string bytes_;
  std::size_t held_ = 0;
};

// In the words of gRPC's Go library, which etcd's clients look for.
Error MessageTooLarge(std::uint64_t size, std::size_t limit);
// For a request whose body_timeout has passed.
Error BodyTooSlow();
}  // namespace holdfast::gateway
