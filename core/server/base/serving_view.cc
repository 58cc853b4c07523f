#include "core/server/base/serving_view.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/history/limits.h"

namespace holdfast {
wire::Header ServingView::HeaderAt(Revision revision) const {
  const MemberStatus& member = status();
  return {member.cluster, member.self, revision, member.term};
}

MemberState ServingView::state() const {
  const MemberState state = status().state;
  return damaged() && MayAnswer(state, Method::kRange) ? MemberState::kRepairing : state;
}

std::string ServingView::problem() const {
  if (state() == MemberState::kRepairing) return std::string(kStateDamaged);
  return status().problem.value_or("this member is not serving");
}

bool ServingView::RedirectIfUnable(Call& call) const {
  if (MayAnswer(state(), call.info().method)) return false;
  Redirect(call, problem());
  Wake();
  return true;
}

void ServingView::Redirect(Call& call, const std::string& reason) const {
  // Go's client gives a stream up for good on "no leader", so only those that asked get it.
  if (call.info().require_leader && status().leader == kNoMember) {
    return call.Finish(errors::kNoLeader.Because(reason));
  }
  call.Evict(errors::kUnhealthy.Because(reason));
}

Status ServingView::CheckCall(const Call& call) const {
  const Method method = call.info().method;
  // Such a member cannot tell who the caller is, and would found nothing whoever it is.
  if (method == Method::kClusterInit && status().state == MemberState::kCatchingUp) {
    return Error(Code::kAlreadyExists, "this member is in a cluster already");
  }
  if (call.info().require_leader && status().leader == kNoMember) return errors::kNoLeader;
  if (IsLearnerTo(call.info()) && InfoOf(method).answered_by != AnsweredBy::kLearnersToo) {
    return errors::kNotForLearner;
  }
  // A relay wraps a request that is measured once it is unwrapped.
  if (call.request().size() > options.max_request_bytes + RequestBytesAllowance(method) &&
      method != Method::kRelay) {
    return errors::kRequestTooLarge.Because(
        fmt::format("it has {} bytes, and --max-request-bytes is {}", call.request().size(),
                    options.max_request_bytes));
  }
  return {};
}
}  // namespace holdfast
