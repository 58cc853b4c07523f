#include "core/server/admission/deletion_waiters.h"

#include "core/api/errors.h"

namespace holdfast {
void DeletionWaiters::Hold(Request request) {
  if (Full()) {
    return request.call->Finish(errors::kTooManyRequests.Because("a large deletion is under way"));
  }
  bytes_ += request.bytes().size();
  waiting_.push_back({member_.keys().deletions_begun(), std::move(request), std::nullopt});
}

void DeletionWaiters::Resume(Request request, std::function<void()> resume) {
  if (Full()) return resume();
  bytes_ += request.bytes().size();
  waiting_.push_back(
      {member_.keys().deletions_begun(), std::move(request), std::nullopt, std::move(resume)});
}

void DeletionWaiters::Answer(CallPtr call, Outcome outcome) {
  if (Full()) return member_.Reply(*call, outcome.revision, outcome.body);
  bytes_ += call->request().size();
  waiting_.push_back({member_.keys().deletions_begun(), {std::move(call), {}}, std::move(outcome)});
}

bool DeletionWaiters::Turn() {
  for (std::size_t released = 0; !waiting_.empty(); ++released) {
    const MvccStore& keys = member_.keys();
    // The deletion's own answer must not be lost if the member stops.
    const bool serving = member_.state() == MemberState::kServing;
    if (keys.deleting() && keys.deletions_finished() < waiting_.front().deletions && serving) break;
    if (released == kReleasedPerTurn) return true;
    Waiter waiter = std::move(waiting_.front());
    waiting_.pop_front();
    bytes_ -= waiter.request.bytes().size();
    if (waiter.outcome) {
      member_.Reply(*waiter.request.call, waiter.outcome->revision, waiter.outcome->body);
    } else if (waiter.resume) {
      waiter.resume();
    } else if (serving || !keys.deleting()) {
      dispatch_(std::move(waiter.request));
    } else {
      member_.Redirect(*waiter.request.call, member_.problem());
    }
  }
  return false;
}
}  // namespace holdfast
