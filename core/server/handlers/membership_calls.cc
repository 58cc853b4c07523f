#include "core/server/handlers/calls.h"

namespace holdfast {
void ServeMemberList(Serving& serving, Authenticator& authenticator, const CallPtr& call) {
  authenticator.IdentifyIfAny(call, [&serving, call](bool known) {
    if (serving.TurnAwayIfDistrusted(*call)) return;
    serving.consensus.ServeCluster(call, /*brief=*/!known);
  });
}

// These are not commands, so nothing checks the caller's rights when they are applied. A barrier
// makes sure that they have not been taken away.
void ServeClusterChange(Desk& desk, Request request) {
  const auto serve = [&serving = desk.serving](Request ready) {
    serving.consensus.ServeCluster(std::move(ready.call), false);
  };
  if (!desk.serving.store.access.tables().enabled || desk.serving.distrusted()) {
    return serve(std::move(request));
  }
  desk.door.AfterReadIndex(std::move(request), serve);
}
}  // namespace holdfast
