#include "core/server/auth/authenticator.h"

#include "core/api/errors.h"
#include "core/feed/protocol.h"
#include "core/server/auth/audit.h"
#include "core/usage/request_keys.h"

namespace holdfast {
namespace {
bool HasPassword(const Credentials& credentials) {
  return credentials.token.empty() && !credentials.user.empty();
}
}  // namespace

Authenticator::Authenticator(LocalMember& member, Passwords& passwords, LoginExtender& logins)
    : member_(member),
      passwords_(passwords),
      logins_(logins),
      anonymous_(std::make_shared<const Caller>(
          Caller{{}, member.store.access.Identify(MemberPrincipal()).value()})) {}

CallerPtr Authenticator::Known(const CredentialsPtr& credentials) {
  const Access& access = member_.store.access;
  if (IsAnonymous(*credentials)) return access.tables().enabled ? nullptr : anonymous_;
  ClearCacheIfStaleOrFull();
  const auto found = cache_.find(credentials.get());
  if (found != cache_.end() && member_.consensus.clock() < found->second.second->cached_until) {
    return found->second.second;
  }
  const Result<CallerPtr> caller = AttachRights(credentials, FromCredentials(*credentials));
  return caller.ok() ? *caller : nullptr;
}

void Authenticator::Identify(CredentialsPtr credentials, CallPtr call, Done done) {
  if (CallerPtr caller = Known(credentials)) return done(std::move(caller));
  CatchUp([this, credentials = std::move(credentials), call = std::move(call),
           done = std::move(done)](const Status& current) {
    if (!MayAnswer(member_.state(), call ? call->info().method : Method::kRange)) {
      return done(errors::kUnhealthy.Because(member_.problem()));
    }
    IdentifyNow(credentials, call, [current, done](Result<CallerPtr> caller) {
      const bool doubtful = !caller.ok() && !current.ok() && caller.error() != errors::kUserEmpty;
      done(doubtful ? Result<CallerPtr>(current.error()) : std::move(caller));
    });
  });
}

void Authenticator::IdentifyIfAny(const CallPtr& call, std::function<void(bool known)> done) {
  const CredentialsPtr& credentials = call->info().credentials;
  if (!member_.store.access.tables().enabled) return done(true);
  // A certificate needs no hashing, and is often shown by a tool that is not a user.
  if (credentials->token.empty() && credentials->user.empty())
    return done(Known(credentials) != nullptr);
  Identify(credentials, call,
           [done = std::move(done)](const Result<CallerPtr>& caller) { done(caller.ok()); });
}

void Authenticator::CatchUp(std::function<void(const Status&)> then) {
  // Not "no leader", on which Go's client gives a watch up for good.
  const auto unsure = [] {
    return errors::kUnhealthy.Because(
        "as far as this member knows the caller is not allowed, but it cannot confirm that");
  };
  if (member_.consensus.status().leader == kNoMember || member_.damaged()) return then(unsure());
  member_.consensus.ReadIndex([then = std::move(then), unsure](const Status& status) {
    then(status.ok() ? status : unsure());
  });
  member_.consensus.Wake();
}

void Authenticator::IdentifyNow(const CredentialsPtr& credentials, CallPtr call, Done done) {
  if (CallerPtr caller = Known(credentials)) return done(std::move(caller));
  // With auth off, credentials that a client still holds are ignored.
  if (!member_.store.access.tables().enabled) return done(AttachRights(credentials, Caller{}));
  if (!HasPassword(*credentials))
    return done(AttachRights(credentials, FromCredentials(*credentials)));
  passwords_.Verify(
      credentials->user, credentials->password, std::move(call),
      [this, credentials, done = std::move(done)](const Result<Principal>& principal) {
        Audit(member_.env.audit, {.event = "login",
                                  .user = credentials->user,
                                  .credentials = *credentials,
                                  .action = "Basic",
                                  .error = principal.ok() ? nullptr : &principal.error()});
        if (!principal.ok()) return done(principal.error());
        done(AttachRights(credentials, Caller{*principal, nullptr}));
      });
}

Result<Caller> Authenticator::FromCredentials(const Credentials& credentials) {
  if (!credentials.token.empty()) return FromToken(credentials.token);
  if (!HasPassword(credentials)) return Caller{FromCertificate(credentials), nullptr};
  std::optional<Principal> principal =
      passwords_.FindVerified(credentials.user, credentials.password);
  if (!principal) return errors::kAuthFailed;
  return Caller{std::move(*principal), nullptr};
}

Result<Caller> Authenticator::FromToken(const std::string& token) {
  const Access& access = member_.store.access;
  const AccessTables& tables = access.tables();
  Caller caller;
  std::optional<Login> login;
  if (const std::optional<TokenPrint> print = PrintOf(token)) {
    const Token* stored = FindIn(tables.tokens, print->id);
    if (stored == nullptr || !SameSecret(stored->hash, print->hash)) {
      return errors::kInvalidToken.Because("the token is unknown, revoked or expired");
    }
    caller = {{Proof::kToken, stored->user, print->id, {}}, nullptr, stored->expires};
  } else {
    if (tables.enabled) login = VerifyLogin(tables.signing_key, token);
    if (!login) return errors::kInvalidToken.Because("this cluster did not issue the token");
    caller = {{Proof::kPassword, login->user, login->serial, {}, login->id},
              nullptr,
              logins_.DeadlineOf(*login)};
  }
  if (member_.consensus.clock() >= caller.expires) {
    return errors::kInvalidToken.Because("the token has expired");
  }
  HOLDFAST_TRY(access.Identify(caller.principal));
  caller.cached_until = login ? logins_.NoteUse(*login) : caller.expires;
  return caller;
}

Principal Authenticator::FromCertificate(const Credentials& credentials) {
  if (credentials.certificate_name.empty()) return {};
  // An enrolled host may have chosen its own name, before a user of that name was added.
  if (member_.store.access.tables().users.contains(credentials.certificate_name) &&
      member_.store.hosts.IsServer(credentials.certificate_name))
    return {};
  Principal principal{Proof::kCertificate, credentials.certificate_name, 0, {}};
  // Only the next proxy vouches for each name, so every proxy in the chain needs the grant.
  for (const Credentials* hop = credentials.via.get(); hop != nullptr; hop = hop->via.get()) {
    std::string name = hop->token.empty() ? hop->certificate_name : std::string();
    if (const Result<Caller> proxy = FromToken(hop->token); proxy.ok()) {
      // Speaking for others would let a read-only token write.
      const Result<IdentityPtr> rights = RightsOf(*proxy);
      if (rights.ok() && !(*rights)->read_only) name = proxy->principal.user;
    }
    principal.proxies.push_back(std::move(name));
  }
  return principal;
}

// Reads and writes are too many to audit. Who called through a proxy says what it could see.
void Authenticator::AuditProxied(const Credentials& credentials, const Principal& principal) {
  if (credentials.via == nullptr || principal.user.empty() ||
      !member_.store.access.tables().enabled)
    return;
  if (member_.now >= proxied_until_ || proxied_.size() >= kMaxProxied) {
    proxied_.clear();
    proxied_until_ = member_.now + kProxiedPeriod;
  }
  std::string subject;
  AppendPrincipal(subject, principal);
  for (const Credentials* hop = credentials.via.get(); hop != nullptr; hop = hop->via.get()) {
    AppendSized(subject, hop->certificate_name.empty() ? WithoutPort(hop->address)
                                                       : std::string_view(hop->certificate_name));
  }
  if (!proxied_.insert(Sha256(subject)).second) return;
  const std::string shown = principal.proof == Proof::kToken
                                ? "token " + TokenIdText(principal.serial)
                            : principal.proof == Proof::kPassword ? "password or login"
                                                                  : "certificate";
  Audit(member_.env.audit,
        {.event = "proxied", .user = principal.user, .credentials = credentials, .request = shown});
}

void Authenticator::ClearCacheIfStaleOrFull() {
  const std::uint64_t generation = member_.store.access.generation();
  if (std::exchange(cache_generation_, generation) == generation && cache_bytes_ <= kMaxCacheBytes)
    return;
  cache_.clear();
  cache_bytes_ = 0;
}

Result<CallerPtr> Authenticator::AttachRights(const CredentialsPtr& credentials,
                                              Result<Caller> caller) {
  HOLDFAST_TRY(caller);
  const Access& access = member_.store.access;
  Result<IdentityPtr> identity = access.Identify(caller->principal);
  HOLDFAST_TRY(identity);
  caller->identity = std::move(identity).value();
  AuditProxied(*credentials, caller->principal);
  CallerPtr complete = std::make_shared<const Caller>(std::move(caller).value());
  ClearCacheIfStaleOrFull();
  cache_bytes_ += feed::Weight(*credentials);
  cache_[credentials.get()] = {credentials, complete};
  return complete;
}
}  // namespace holdfast
