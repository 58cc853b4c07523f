#include "core/server/auth/authorizer.h"

#include "core/api/errors.h"
#include "core/auth/permission_check.h"
#include "core/server/auth/audit.h"

namespace holdfast {
void Authorizer::Admit(CallPtr call, const Next& next) {
  if (CallerPtr caller = callers_.Known(call->info().credentials)) {
    return CheckPermission(std::move(call), std::move(caller), /*current=*/false, next);
  }
  AuthenticateAndCheck(call, /*current=*/false, next);
}

void Authorizer::AuthenticateAndCheck(const CallPtr& call, bool current, const Next& next) {
  callers_.Identify(call->info().credentials, call,
                    [this, call, current, next](Result<CallerPtr> caller) {
                      if (!caller.ok()) return Refuse(*call, {}, caller.error());
                      CheckPermission(call, std::move(caller).value(), current, next);
                    });
}

void Authorizer::CheckPermission(CallPtr call, CallerPtr caller, bool current, const Next& next) {
  member_.meter.Attribute(*call, *caller->identity);
  const Status allowed = Authorize(*caller->identity, call->info().method, call->request());
  if (allowed.ok()) {
    return next({std::move(call), std::move(caller), callers_.generation()});
  }
  if (current || allowed.error() != errors::kPermissionDenied) {
    return Refuse(*call, caller->identity->user, allowed.error());
  }
  member_.meter.Enter(*call, CallStage::kReadIndex);
  callers_.CatchUp([this, call = std::move(call), next](const Status& confirmed) {
    HOLDFAST_TRY_OR_FINISH(call, confirmed);
    member_.meter.Enter(*call, CallStage::kQueued);
    AuthenticateAndCheck(call, /*current=*/true, next);
  });
}

bool Authorizer::Review(Request& request) {
  if (member_.RedirectIfUnable(*request.call) || request.call->done()) return false;
  if (std::exchange(request.generation, callers_.generation()) == callers_.generation())
    return true;
  const Caller& caller = *request.caller;
  const Result<IdentityPtr> identity = callers_.RightsOf(caller);
  const Status allowed =
      identity.ok() ? Authorize(**identity, request.method(), request.bytes()) : identity.error();
  if (!allowed.ok()) {
    Refuse(*request.call, caller.principal.user, allowed.error());
    return false;
  }
  request.caller = std::make_shared<const Caller>(
      Caller{caller.principal, *identity, caller.expires, caller.cached_until, caller.current});
  return true;
}

void Authorizer::AfterReadIndexUnlessLeaderless(Request request, Next then) {
  if (member_.damaged()) return then(std::move(request));
  member_.meter.Enter(*request.call, CallStage::kReadIndex);
  const std::uint64_t id = ++last_id_;
  unconfirmed_.emplace(id, Unconfirmed{std::move(request), std::move(then), member_.now});
  member_.ReadIndex([this, id](const Status& status) { Resume(id, status); });
}

void Authorizer::Turn() {
  while (!unconfirmed_.empty() && LongLeaderless() &&
         member_.now - unconfirmed_.begin()->second.since >= kLeaderWait) {
    Resume(unconfirmed_.begin()->first, {});
  }
}

bool Authorizer::LongLeaderless() const {
  const MemberStatus& status = member_.status();
  return status.state == MemberState::kDegraded && status.leader == kNoMember &&
         status.applied >= status.committed;
}

void Authorizer::Resume(std::uint64_t id, const Status& confirmed) {
  const auto node = unconfirmed_.extract(id);
  if (node.empty()) return;
  Request& request = node.mapped().request;
  // A leader that is heard, and yet can commit nothing, has the newest state there is to be had.
  const MemberStatus& status = member_.status();
  const bool stalled_leader = !confirmed.ok() && confirmed.error() == errors::kTimedOut &&
                              status.leader == status.self && status.applied >= status.committed;
  if (!stalled_leader) HOLDFAST_TRY_OR_FINISH(request.call, confirmed);
  member_.meter.Enter(*request.call, CallStage::kQueued);
  if (Review(request)) node.mapped().then(std::move(request));
}

void Authorizer::Refuse(Call& call, std::string_view user, const Error& error) {
  AuditRefusal(member_.audit, call.info(), user, error);
  call.Finish(error);
}
}  // namespace holdfast
