#include "core/server/streams/watch_guards.h"

#include "core/server/auth/audit.h"

namespace holdfast {
// The caller of one stream. It is identified once, so the stream outlives a login's token.
struct WatchGuards::Watcher {
  CallInfo call;
  std::optional<Principal> principal;
};

class WatchGuards::Permit : public WatchPermit {
 public:
  Permit(const Store& store, Principal principal, const Identity& who, KeyRange stored)
      : WatchPermit(who, std::move(stored)), store_(store), principal_(std::move(principal)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override {
    return store_.access.Identify(principal_);
  }
  [[nodiscard]] Revision floor() const override {
    return store_.keys->compact_revisions().Highest(range);
  }

 private:
  const Store& store_;
  Principal principal_;
};

class WatchGuards::Guard : public WatchGuard {
 public:
  Guard(WatchGuards& guards, const CallInfo& call)
      : guards_(guards), watcher_(std::make_shared<Watcher>(Watcher{call, std::nullopt})) {
    // The token is checked at once, as it may have expired when the first watch comes.
    if (const CallerPtr caller = guards.authenticator_.Known(call.credentials)) {
      watcher_->principal = caller->principal;
    }
  }

  void Admit(const KeyRange& range, bool /*previous*/,
             std::function<void(Admission)> done) override {
    if (watcher_->principal) return guards_.Authorize(watcher_, range, /*current=*/false, done);
    guards_.authenticator_.Identify(watcher_->call.credentials, nullptr,
                                    [&guards = guards_, watcher = watcher_, range,
                                     done = std::move(done)](const Result<CallerPtr>& caller) {
                                      if (!caller.ok()) {
                                        AuditRefusal(guards.member_.env.audit, watcher->call, {},
                                                     caller.error());
                                        return done(caller.error());
                                      }
                                      watcher->principal = (*caller)->principal;
                                      guards.Authorize(watcher, range, /*current=*/false, done);
                                    });
  }

 private:
  WatchGuards& guards_;
  std::shared_ptr<Watcher> watcher_;
};

std::unique_ptr<WatchGuard> WatchGuards::For(const CallInfo& call) {
  return std::make_unique<Guard>(*this, call);
}

void WatchGuards::Authorize(const std::shared_ptr<const Watcher>& watcher, const KeyRange& range,
                            bool current, const std::function<void(WatchGuard::Admission)>& done) {
  const Principal principal = watcher->principal.value_or(Principal());
  const Result<IdentityPtr> who = member_.store.access.Identify(principal);
  const KeyRange stored = who.ok() ? (*who)->Locate(range) : range;
  const Status allowed = who.ok() ? CheckRead(**who, stored) : who.error();
  if (!allowed.ok() && !current) {
    return authenticator_.CatchUp([this, watcher, range, done](const Status& confirmed) {
      if (!confirmed.ok()) return done(confirmed.error());
      Authorize(watcher, range, /*current=*/true, done);
    });
  }
  if (!allowed.ok()) {
    AuditRefusal(member_.env.audit, watcher->call, principal.user, allowed.error());
    return done(allowed.error());
  }
  done(std::unique_ptr<WatchPermit>(
      std::make_unique<Permit>(member_.store, principal, **who, stored)));
}
}  // namespace holdfast
