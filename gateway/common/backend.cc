#include "gateway/common/backend.h"

#include <algorithm>

#include "core/api/errors.h"

namespace holdfast::gateway {
Status RequestBuffer::Append(std::string_view bytes, std::size_t expected) {
  std::size_t& total = backend_.counters.buffered_bytes;
  if (total + bytes.size() > backend_.options.max_buffered_bytes &&
      bytes_.size() + bytes.size() > kSmallRequestBytes) {
    return errors::kTooManyRequests.Because("too many large requests are arriving at once");
  }
  total += bytes.size();
  // Doubling would copy a large request twice more. A declared size alone reserves nothing.
  constexpr std::size_t kGrowth = 8;
  if (const std::size_t size = bytes_.size() + bytes.size(); size > bytes_.capacity()) {
    bytes_.reserve(std::max(size, std::min(expected, kGrowth * size)));
  }
  bytes_.append(bytes);
  return {};
}

std::string RequestBuffer::Take() {
  backend_.counters.buffered_bytes -= bytes_.size();
  return std::exchange(bytes_, {});
}

std::string RequestBuffer::TakeAndKeepCounting() {
  held_ += bytes_.size();
  return std::exchange(bytes_, {});
}

Error MessageTooLarge(std::uint64_t size, std::size_t limit) {
  return {Code::kResourceExhausted, "grpc: received message larger than max (" +
                                        std::to_string(size) + " vs. " + std::to_string(limit) +
                                        ")"};
}

Error BodyTooSlow() {
  return {Code::kDeadlineExceeded, "the request's body took too long to arrive"};
}
}  // namespace holdfast::gateway
