#include "gateway/counters.h"

namespace holdfast::gateway {
namespace {
template <std::size_t kSize>
void Add(std::array<Counter, kSize>& sums, const std::array<Counter, kSize>& parts) {
  for (std::size_t i = 0; i < kSize; ++i) sums[i] += parts[i];
}

void Add(Counters::Calls& sum, const Counters::Calls& part) {
  sum.started += part.started;
  Add(sum.by_code, part.by_code);
  sum.received += part.received;
  sum.sent += part.sent;
  sum.microseconds += part.microseconds;
  Add(sum.by_time, part.by_time);
}

void Add(Counters& sum, const Counters& part) {
  for (std::size_t i = 0; i < sum.calls.size(); ++i) Add(sum.calls[i], part.calls[i]);
  sum.received_bytes += part.received_bytes;
  sum.sent_bytes += part.sent_bytes;
  sum.plain_requests += part.plain_requests;
  sum.connections += part.connections;
  sum.refused_connections += part.refused_connections;
  sum.failed_handshakes += part.failed_handshakes;
}
}  // namespace

Counters Counters::Total() const {
  Counters sum;
  Add(sum, *this);
  for (const Counters* other : others) Add(sum, *other);
  return sum;
}
}  // namespace holdfast::gateway
