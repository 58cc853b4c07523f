#pragma once
#include "core/server/admission/fair_queue.h"
#include "core/server/admission/incremental_calls.h"
#include "core/server/reads/reader_view.h"
#include "core/state/mvcc/reads/range_answer.h"

namespace holdfast {
// Serves Range and RangeStream: a small one at once, and a large one in slices.
class RangeCalls {
 public:
  RangeCalls(ReaderView& member, Authorizer& authorizer, FairQueue& queue,
             IncrementalCallScheduler& incremental)
      : member_(member), authorizer_(authorizer), queue_(queue), incremental_(incremental) {}

  void Serve(Request request);

 private:
  void Read(Request&& request, RangeQuery&& query);
  void ReadOneKey(const Request& request, const RangeQuery& query);

  ReaderView& member_;
  Authorizer& authorizer_;
  FairQueue& queue_;
  IncrementalCallScheduler& incremental_;
  std::string answer_;  // Reused for answers of one key, to stay in the processor's cache.
};
}  // namespace holdfast
