#include "core/server/streams/watch_guards.h"

#include "core/api/errors.h"
#include "core/auth/authorize.h"
#include "core/server/auth/audit.h"

namespace holdfast {
// The caller of one stream. It is identified once, so the stream outlives a login's token.
struct WatchGuards::Watcher {
  CallInfo call;
  std::optional<Principal> principal;
};

class WatchGuards::Permit : public WatchPermit {
 public:
  Permit(WatchGuards& guards, Principal principal, const Identity& who, KeyRange stored)
      : store_(guards.serving_.store), open_(guards.open_), principal_(std::move(principal)) {
    range = std::move(stored);
    hidden = who.jail().size();
    ++(*open_)[principal_.user];
  }
  ~Permit() override {
    if (--(*open_)[principal_.user] == 0) open_->erase(principal_.user);
  }

  [[nodiscard]] Status Check() const override {
    const Result<IdentityPtr> who = store_.access.Identify(principal_);
    HOLDFAST_TRY(who);
    if ((*who)->jail().size() != hidden) {
      return errors::kPermissionDenied.Because("the caller's jail has changed");
    }
    return AuthorizeWatch(**who, range);
  }
  [[nodiscard]] Revision floor() const override {
    return store_.keys->compact_revisions().Highest(range);
  }

 private:
  const Store& store_;
  std::shared_ptr<ByName<std::size_t>> open_;
  Principal principal_;
};

class WatchGuards::Guard : public WatchGuard {
 public:
  Guard(WatchGuards& guards, const CallInfo& call)
      : guards_(guards), watcher_(std::make_shared<Watcher>(Watcher{call, std::nullopt})) {
    // Now, while its token is fresh: the first watch may come much later.
    if (const CallerPtr caller = guards.identifier_.Known(call.credentials)) {
      watcher_->principal = caller->principal;
    }
  }

  void Admit(const KeyRange& range, bool /*previous*/,
             std::function<void(Admission)> done) override {
    if (watcher_->principal) return guards_.Judge(watcher_, range, /*current=*/false, done);
    guards_.identifier_.Identify(watcher_->call.credentials, nullptr,
                                 [&guards = guards_, watcher = watcher_, range,
                                  done = std::move(done)](const Result<CallerPtr>& caller) {
                                   if (!caller.ok()) {
                                     AuditRefusal(guards.serving_.world.audit, watcher->call, {},
                                                  caller.error());
                                     return done(caller.error());
                                   }
                                   watcher->principal = (*caller)->principal;
                                   guards.Judge(watcher, range, /*current=*/false, done);
                                 });
  }

 private:
  WatchGuards& guards_;
  std::shared_ptr<Watcher> watcher_;
};

std::unique_ptr<WatchGuard> WatchGuards::For(const CallInfo& call) {
  return std::make_unique<Guard>(*this, call);
}

void WatchGuards::Judge(const std::shared_ptr<const Watcher>& watcher, const KeyRange& range,
                        bool current, const std::function<void(WatchGuard::Admission)>& done) {
  const Principal principal = watcher->principal.value_or(Principal());
  const Result<IdentityPtr> who = serving_.store.access.Identify(principal);
  const KeyRange stored = who.ok() ? (*who)->Locate(range) : range;
  const Status allowed = who.ok() ? AuthorizeWatch(**who, stored) : who.error();
  if (!allowed.ok() && !current) {
    return identifier_.CatchUp([this, watcher, range, done](const Status& confirmed) {
      if (!confirmed.ok()) return done(confirmed.error());
      Judge(watcher, range, /*current=*/true, done);
    });
  }
  if (!allowed.ok()) {
    AuditRefusal(serving_.world.audit, watcher->call, principal.user, allowed.error());
    return done(allowed.error());
  }
  const std::size_t* open = FindIn(*open_, principal.user);
  if (const Status room = (*who)->CheckWatchQuota(open != nullptr ? *open : 0); !room.ok()) {
    return done(room.error());
  }
  done(std::unique_ptr<WatchPermit>(std::make_unique<Permit>(*this, principal, **who, stored)));
}
}  // namespace holdfast
