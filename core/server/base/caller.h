#pragma once
#include <functional>
#include <memory>

#include "core/api/service.h"
#include "core/auth/identity.h"
#include "core/auth/principal.h"

namespace holdfast {
// A caller whose credentials have been checked.
struct Caller {
  Principal principal;
  IdentityPtr identity;
  // After this the credentials open no new call. Streams that are open go on.
  ClusterTime expires = ClusterTime::max();
  // Until then it may be cached. It is earlier than `expires` for a login that use extends.
  ClusterTime cached_until = ClusterTime::max();
  // Only in a Reader, which cannot look them up: the rights now, or why there are none.
  std::shared_ptr<Result<IdentityPtr>> current{};
};

using CallerPtr = std::shared_ptr<const Caller>;

// A call whose caller has been authenticated and has the permission for it.
struct Request {
  CallPtr call;
  CallerPtr caller;
  std::uint64_t generation = 0;  // Of the access tables by which it was checked.

  [[nodiscard]] Method method() const { return call->info().method; }
  [[nodiscard]] std::string_view bytes() const { return call->request(); }
  [[nodiscard]] const Identity& who() const { return *caller->identity; }
};

inline bool IsAnonymous(const Credentials& credentials) {
  return credentials.token.empty() && credentials.user.empty() &&
         credentials.certificate_name.empty();
}

// Finds out who callers are. On the member's thread it is the Authenticator, and a Reader asks
// that.
class CallerSource {
 public:
  using CredentialsPtr = std::shared_ptr<const Credentials>;
  using Done = std::function<void(Result<CallerPtr>)>;

  virtual ~CallerSource() = default;
  // Returns null if the credentials are invalid, or cannot be checked without waiting.
  [[nodiscard]] virtual CallerPtr Known(const CredentialsPtr& credentials) = 0;
  // This member may lag behind the one that issued a token, so it refuses only after a
  // ReadIndex. `call` may be null.
  virtual void Identify(CredentialsPtr credentials, CallPtr call, Done done) = 0;
  // Runs `then` after a ReadIndex. If that fails, a refusal may be out of date, so the caller
  // should get the error instead, which sends it to another member.
  virtual void CatchUp(std::function<void(const Status&)> then) = 0;
  // What a caller may do now, or why it is no longer known.
  [[nodiscard]] virtual Result<IdentityPtr> RightsOf(const Caller& caller) const = 0;
  // It rises whenever those may have changed.
  [[nodiscard]] virtual std::uint64_t generation() const = 0;
};
}  // namespace holdfast
