#include "core/server/reads/watch_guard.h"

#include "core/api/errors.h"
#include "core/server/auth/audit.h"

namespace holdfast {
namespace {
class MemberPermit final : public WatchPermit {
 public:
  MemberPermit(const ReaderView& member, CallerPtr caller, const Identity& who, KeyRange stored)
      : WatchPermit(who, std::move(stored)), member_(member), caller_(std::move(caller)) {}

  [[nodiscard]] Result<IdentityPtr> identity() const override { return member_.RightsOf(*caller_); }
  [[nodiscard]] Revision floor() const override {
    return member_.version.keys.compact_revisions().Highest(range);
  }

 private:
  const ReaderView& member_;
  CallerPtr caller_;
};

// The caller of one stream. It is identified once, so the stream outlives a login's token.
class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  using Done = std::function<void(WatchGuard::Admission)>;

  Watcher(ReaderView& member, CallInfo call) : member_(member), call_(std::move(call)) {}

  void Identify(std::function<void(const Result<CallerPtr>&)> then) {
    if (caller_) return then(caller_);
    member_.Identify(call_.credentials, nullptr,
                     [self = shared_from_this(), then = std::move(then)](Result<CallerPtr> caller) {
                       if (caller.ok() && !self->caller_) self->caller_ = *caller;
                       then(self->caller_ ? self->caller_ : caller);
                     });
  }

  void Admit(const KeyRange& range, Done done) {
    if (caller_ && caller_->cached_until < caller_->expires) ExtendLogin();
    Identify([this, range, done = std::move(done)](const Result<CallerPtr>& caller) {
      caller.ok() ? Authorize(range, /*current=*/false, done) : Refuse({}, caller.error(), done);
    });
  }

 private:
  // Each new watch is a use of the login, but does not depend on it.
  void ExtendLogin() {
    if (!std::exchange(may_extend_, false)) return;
    member_.Identify(call_.credentials, nullptr,
                     [self = shared_from_this()](const Result<CallerPtr>& caller) {
                       self->may_extend_ = caller.ok() || caller.error() != errors::kInvalidToken;
                     });
  }

  // A denial stands only if the state was `current`, as a grant may be on its way to this member.
  void Authorize(const KeyRange& range, bool current, const Done& done) {
    const Result<IdentityPtr> who = member_.RightsOf(*caller_);
    const KeyRange stored = who.ok() ? (*who)->Locate(range) : range;
    const Status allowed = who.ok() ? CheckRead(**who, stored) : who.error();
    if (allowed.ok()) {
      return done(std::unique_ptr<WatchPermit>(
          std::make_unique<MemberPermit>(member_, caller_, **who, stored)));
    }
    if (current) return Refuse(caller_->principal.user, allowed.error(), done);
    member_.CatchUp([self = shared_from_this(), range, done](const Status& confirmed) {
      confirmed.ok() ? self->Authorize(range, /*current=*/true, done) : done(confirmed.error());
    });
  }

  void Refuse(std::string_view user, const Error& error, const Done& done) const {
    AuditRefusal(member_.audit, call_, user, error);
    if (error.code != Code::kUnavailable) member_.meter.CountRefusedWatch(*call_.credentials, user);
    done(error);
  }

  ReaderView& member_;
  const CallInfo call_;
  CallerPtr caller_;
  bool may_extend_ = true;
};

class MemberGuard final : public WatchGuard {
 public:
  explicit MemberGuard(std::shared_ptr<Watcher> watcher) : watcher_(std::move(watcher)) {}
  void Admit(const KeyRange& range, bool /*previous*/,
             std::function<void(Admission)> done) override {
    watcher_->Admit(range, std::move(done));
  }

 private:
  std::shared_ptr<Watcher> watcher_;
};
}  // namespace

std::unique_ptr<WatchGuard> MakeWatchGuard(ReaderView& member, const CallInfo& call) {
  auto watcher = std::make_shared<Watcher>(member, call);
  // A token is checked at once, as it may have expired when the first watch comes.
  if (!call.credentials->token.empty()) watcher->Identify([](const Result<CallerPtr>&) {});
  return std::make_unique<MemberGuard>(std::move(watcher));
}
}  // namespace holdfast
