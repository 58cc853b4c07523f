#pragma once
#include "core/server/admission/incremental_calls.h"

namespace holdfast {
// Sends `outcome.large` in slices. `applied` says that it is the answer of a write.
std::unique_ptr<IncrementalCall> SendLargeAnswer(const ServingView& member, Outcome outcome,
                                                 bool applied);
}  // namespace holdfast
