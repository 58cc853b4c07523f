#pragma once
#include <functional>

#include "core/server/auth/authenticator.h"
#include "core/server/serving.h"

namespace holdfast {
// Every call that needs a right comes through here. It ends and records the calls that it refuses.
class Authorizer {
 public:
  using Next = std::function<void(Request)>;

  Authorizer(Serving& serving, Authenticator& identifier)
      : serving_(serving), identifier_(identifier) {}

  // Runs `next`, now or later, if the caller is known and may make the call.
  void Admit(CallPtr call, const Next& next);
  // Judges the request again if access has changed since. Returns whether the call is still open.
  bool Review(Request& request);
  // Runs `next` once the state holds every acknowledged write, if the caller still has the right.
  template <typename Then>
  void AfterReadIndex(Request request, Then then) {
    serving_.consensus.ReadIndex(
        [this, request = std::move(request), then = std::move(then)](const Status& status) mutable {
          if (!status.ok()) return request.call->Finish(status);
          if (Review(request)) then(std::move(request));
        });
  }
  void Refuse(Call& call, std::string_view user, const Error& error);

 private:
  // A denial stands only if the state was `current`, as a grant may be on its way to this member.
  void Judge(CallPtr call, CallerPtr caller, bool current, const Next& next);
  void IdentifyAndJudge(const CallPtr& call, const Next& next);

  Serving& serving_;
  Authenticator& identifier_;
};
}  // namespace holdfast
