#pragma once
#include <cstdint>

#include "core/state/store/store.h"

// What a request would cost, found without running it. A member estimates it before proposing, and
// every member estimates it again before applying, as the keys may have changed in between. So the
// rules here decide what a log entry does, and may change only with a new command format.
namespace holdfast {
// A transaction counts with all of its branches, as the one that it takes may change too.
struct RequestCost {
  // Processor time, in units of copying one byte. The estimate stops once this passes its limit.
  std::int64_t work = 0;
  // The part of `work` that is the size of the answer.
  std::int64_t answer = 0;
  // The work of the largest delete, which `work` leaves out: one range of any size may be deleted.
  std::int64_t delete_work = 0;
  // The memory that its puts take, whether the request holds their values or not.
  std::int64_t stored = 0;
};

struct EstimateOptions {
  std::int64_t max_work = 0;
  // Also count what differs between members, such as deleted keys that are still in the index.
  // Only the member that takes the request may do so.
  bool local = false;
};

// `Request` is a PutRequest, a DeleteRangeRequest or a TxnRequest.
template <typename Request>
RequestCost EstimateCost(const Store& store, const Identity& who, const Request& request,
                         EstimateOptions options);
}  // namespace holdfast
