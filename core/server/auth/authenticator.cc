#include "core/server/auth/authenticator.h"

#include "core/api/errors.h"
#include "core/feed/protocol.h"
#include "core/server/auth/audit.h"

namespace holdfast {
namespace {
bool ShowsPassword(const Credentials& shown) { return shown.token.empty() && !shown.user.empty(); }

bool ShowsNothing(const Credentials& shown) {
  return shown.token.empty() && shown.user.empty() && shown.certificate_name.empty();
}
}  // namespace

Authenticator::Authenticator(Serving& serving, Passwords& passwords)
    : serving_(serving),
      passwords_(passwords),
      anonymous_(std::make_shared<const Caller>(
          Caller{{}, serving.store.access.Identify(MemberPrincipal()).value()})) {}

CallerPtr Authenticator::Known(const Shown& shown) {
  const Access& access = serving_.store.access;
  if (ShowsNothing(*shown)) return access.tables().enabled ? nullptr : anonymous_;
  ForgetIfStaleOrFull();
  const auto found = known_.find(shown.get());
  if (found != known_.end() && serving_.consensus.clock() < found->second.second->expires) {
    return found->second.second;
  }
  const Result<CallerPtr> caller = Complete(shown, WithoutHashing(*shown));
  return caller.ok() ? *caller : nullptr;
}

void Authenticator::Identify(Shown shown, CallPtr call, Done done) {
  if (CallerPtr caller = Known(shown)) return done(std::move(caller));
  CatchUp([this, shown = std::move(shown), call = std::move(call),
           done = std::move(done)](const Status& current) {
    if (!MayAnswer(serving_.state(), call ? call->info().method : Method::kRange)) {
      return done(errors::kUnhealthy.Because(serving_.problem()));
    }
    Conclude(shown, call, [current, done](Result<CallerPtr> caller) {
      const bool doubtful = !caller.ok() && !current.ok() && caller.error() != errors::kUserEmpty;
      done(doubtful ? Result<CallerPtr>(current.error()) : std::move(caller));
    });
  });
}

void Authenticator::IdentifyIfAny(const CallPtr& call, std::function<void(bool known)> done) {
  const Shown& shown = call->info().credentials;
  if (!serving_.store.access.tables().enabled) return done(true);
  // A certificate needs no hashing, and is often shown by a tool that is not a user.
  if (shown->token.empty() && shown->user.empty()) return done(Known(shown) != nullptr);
  Identify(shown, call,
           [done = std::move(done)](const Result<CallerPtr>& caller) { done(caller.ok()); });
}

void Authenticator::CatchUp(std::function<void(const Status&)> then) {
  // Not "no leader", on which Go's client gives a watch up for good.
  const auto unsure = [] {
    return errors::kUnhealthy.Because(
        "as far as this member knows the caller is not allowed, but it cannot confirm that");
  };
  if (serving_.consensus.status().leader == kNoMember || serving_.distrusted())
    return then(unsure());
  serving_.consensus.ReadIndex([then = std::move(then), unsure](const Status& status) {
    then(status.ok() ? status : unsure());
  });
  serving_.consensus.Wake();
}

void Authenticator::Conclude(const Shown& shown, CallPtr call, Done done) {
  if (CallerPtr caller = Known(shown)) return done(std::move(caller));
  // With auth off, what a client has left over from before is ignored.
  if (!serving_.store.access.tables().enabled) return done(Complete(shown, Caller{}));
  if (!ShowsPassword(*shown)) return done(Complete(shown, WithoutHashing(*shown)));
  passwords_.Verify(shown->user, shown->password, std::move(call),
                    [this, shown, done = std::move(done)](const Result<Principal>& principal) {
                      Audit(serving_.world.audit,
                            {.event = "login",
                             .user = shown->user,
                             .credentials = *shown,
                             .action = "Basic",
                             .error = principal.ok() ? nullptr : &principal.error()});
                      if (!principal.ok()) return done(principal.error());
                      done(Complete(shown, Caller{*principal, nullptr}));
                    });
}

Result<Caller> Authenticator::WithoutHashing(const Credentials& shown) const {
  if (!shown.token.empty()) return FromToken(shown.token);
  if (!ShowsPassword(shown)) return Caller{FromCertificate(shown), nullptr};
  std::optional<Principal> principal = passwords_.Recall(shown.user, shown.password);
  if (!principal) return errors::kAuthFailed;
  return Caller{std::move(*principal), nullptr};
}

Result<Caller> Authenticator::FromToken(const std::string& token) const {
  const AccessTables& tables = serving_.store.access.tables();
  Caller caller;
  if (const std::optional<TokenPrint> print = PrintOf(token)) {
    const Token* stored = FindIn(tables.tokens, print->id);
    if (stored == nullptr || !SameSecret(stored->hash, print->hash)) {
      return errors::kInvalidToken.Because("the token is unknown, revoked or expired");
    }
    caller = {{Proof::kToken, stored->user, print->id, {}}, nullptr, stored->expires};
  } else {
    std::optional<Login> login =
        tables.enabled ? VerifyLogin(tables.signing_key, token) : std::nullopt;
    if (!login) return errors::kInvalidToken.Because("this cluster did not issue the token");
    caller = {
        {Proof::kPassword, std::move(login->user), login->serial, {}}, nullptr, login->expires};
  }
  if (serving_.consensus.clock() < caller.expires) return caller;
  return errors::kInvalidToken.Because("the token has expired");
}

Principal Authenticator::FromCertificate(const Credentials& shown) const {
  if (shown.certificate_name.empty()) return {};
  Principal principal{Proof::kCertificate, shown.certificate_name, 0, {}};
  // Each hop's name is only the word of the next, so every one of them needs the grant.
  for (const Credentials* hop = shown.via.get(); hop != nullptr; hop = hop->via.get()) {
    std::string name = hop->token.empty() ? hop->certificate_name : std::string();
    if (const Result<Caller> proxy = FromToken(hop->token);
        proxy.ok() && serving_.store.access.Identify(proxy->principal).ok()) {
      name = proxy->principal.user;
    }
    principal.proxies.push_back(std::move(name));
  }
  return principal;
}

void Authenticator::ForgetIfStaleOrFull() {
  const std::uint64_t generation = serving_.store.access.generation();
  if (std::exchange(known_generation_, generation) == generation && known_bytes_ <= kMaxKnownBytes)
    return;
  known_.clear();
  known_bytes_ = 0;
}

Result<CallerPtr> Authenticator::Complete(const Shown& shown, Result<Caller> caller) {
  HOLDFAST_TRY(caller);
  const Access& access = serving_.store.access;
  Result<IdentityPtr> identity = access.Identify(caller->principal);
  HOLDFAST_TRY(identity);
  caller->identity = std::move(identity).value();
  CallerPtr complete = std::make_shared<const Caller>(std::move(caller).value());
  ForgetIfStaleOrFull();
  known_bytes_ += feed::Weight(*shown);
  known_[shown.get()] = {shown, complete};
  return complete;
}
}  // namespace holdfast
