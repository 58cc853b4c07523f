#pragma once
#include <cstdint>
#include <functional>
#include <map>

#include "core/server/base/serving_view.h"

namespace holdfast {
// Decides when a call's permission is checked: on arrival, and again after each wait. The check
// itself is core/auth/permission_check.h. A call that fails it is ended, and written to the audit
// log.
class Authorizer {
 public:
  using Next = std::function<void(Request)>;

  Authorizer(ServingView& member, CallerSource& callers) : member_(member), callers_(callers) {}

  // Runs `next`, now or later, if the caller is known and may make the call.
  void Admit(CallPtr call, const Next& next);
  // Checks the member's state again, and the permission too if users or roles have changed. Returns
  // whether the call is still open.
  bool Review(Request& request);
  // Runs `next` once the state holds every acknowledged write, if the caller is still allowed.
  template <typename Then>
  void AfterReadIndex(Request request, Then then) {
    member_.meter.Enter(*request.call, CallStage::kReadIndex);
    member_.ReadIndex(
        [this, request = std::move(request), then = std::move(then)](const Status& status) mutable {
          if (!status.ok()) return request.call->Finish(status);
          member_.meter.Enter(*request.call, CallStage::kQueued);
          if (Review(request)) then(std::move(request));
        });
  }
  // The same, for the calls that an operator needs most when the quorum is gone. Nobody can confirm
  // the store then, so a member that has long had no leader goes by what it has applied. So does
  // one that is being repaired.
  void AfterReadIndexUnlessLeaderless(Request request, Next then);
  void Turn();
  void Refuse(Call& call, std::string_view user, const Error& error);

 private:
  // A member that has just regained its network hears from the leader within this time.
  static constexpr Duration kLeaderWait = 500ms;

  struct Unconfirmed {
    Request request;
    Next then;
    Instant since;
  };

  [[nodiscard]] bool LongLeaderless() const;
  void Resume(std::uint64_t id, const Status& confirmed);
  // A denial stands only if the state was `current`, as a grant may be on its way to this member.
  void CheckPermission(CallPtr call, CallerPtr caller, bool current, const Next& next);
  void AuthenticateAndCheck(const CallPtr& call, bool current, const Next& next);

  ServingView& member_;
  CallerSource& callers_;
  // Each has a ReadIndex outstanding, and Consensus bounds those.
  std::map<std::uint64_t, Unconfirmed> unconfirmed_;
  std::uint64_t last_id_ = 0;
};
}  // namespace holdfast
