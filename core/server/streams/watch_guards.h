#pragma once
#include <memory>

#include "core/server/auth/authenticator.h"
#include "core/server/base/local_member.h"
#include "core/watch/watch_permit.h"

namespace holdfast {
// Decides which watches a member's streams may have, when they are created and whenever access
// changes. It must outlive the hub.
class WatchGuards {
 public:
  WatchGuards(LocalMember& member, Authenticator& authenticator)
      : member_(member), authenticator_(authenticator) {}

  std::unique_ptr<WatchGuard> For(const CallInfo& call);

 private:
  struct Watcher;
  class Guard;
  class Permit;

  // A denial stands only if the state was `current`, as a grant may be on its way to this member.
  void Authorize(const std::shared_ptr<const Watcher>& watcher, const KeyRange& range, bool current,
                 const std::function<void(WatchGuard::Admission)>& done);

  LocalMember& member_;
  Authenticator& authenticator_;
};
}  // namespace holdfast
