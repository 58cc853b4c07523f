#include "gateway/common/counters.h"

namespace holdfast::gateway {
Counters Counters::Total() const {
  Counters sum;
  for (const Counters* part : all_threads) {
    for (const auto counter :
         {&Counters::received_bytes, &Counters::sent_bytes, &Counters::v1_requests,
          &Counters::connections, &Counters::refused_connections, &Counters::failed_handshakes}) {
      sum.*counter += part->*counter;
    }
    for (std::size_t method = 0; method < calls.size(); ++method) {
      Calls& to = sum.calls[method];
      const Calls& from = part->calls[method];
      for (const auto counter :
           {&Calls::started, &Calls::received, &Calls::sent, &Calls::microseconds}) {
        to.*counter += from.*counter;
      }
      for (std::size_t i = 0; i < to.by_code.size(); ++i) to.by_code[i] += from.by_code[i];
      for (std::size_t i = 0; i < to.by_time.size(); ++i) to.by_time[i] += from.by_time[i];
    }
  }
  return sum;
}
}  // namespace holdfast::gateway
